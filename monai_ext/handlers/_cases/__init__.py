"""Turns a case that a handler has copied into a score, pictures or a volume record."""
