"""The side of the engine that QGIS sees: install it, start it, and turn layers into plain data."""
