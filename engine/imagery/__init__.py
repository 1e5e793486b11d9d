"""Rasters in: what their bands mean, where their pixels lie, and windows at the resolution of a model."""
