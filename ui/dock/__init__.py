"""The panel, with a section for each step of the work."""
