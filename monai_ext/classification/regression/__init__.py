"""A number for each scan."""
