"""The evaluate job: any layer or class raster against a reference."""
