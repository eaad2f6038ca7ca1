"""Scans and tables on disk."""
