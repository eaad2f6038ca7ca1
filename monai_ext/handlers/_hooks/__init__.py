"""Hooks that observe an engine, its network and its optimizer."""
