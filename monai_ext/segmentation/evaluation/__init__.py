"""Masks against the true ones."""
