"""A model over a scene: windows, a runtime, merging, and features out."""
