"""True outlines for boxes and points."""
