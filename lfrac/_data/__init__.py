"""Data: the catalogue of sets, and reading a file."""
