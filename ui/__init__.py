"""Qt only: widgets and layer styles."""
