"""Results against reference objects."""
