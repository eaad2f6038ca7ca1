"""Packs a whole case into a record, which the Volumes tab draws in the browser."""
