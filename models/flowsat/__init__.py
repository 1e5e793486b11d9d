"""FlowSat, which generates imagery from a caption, a place and a date."""
