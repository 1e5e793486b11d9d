"""Satellite products as they were downloaded, and their bands as one raster of reflectance."""
