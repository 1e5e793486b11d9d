"""Measurements of accuracy, time and memory. `./run bench` runs them."""
