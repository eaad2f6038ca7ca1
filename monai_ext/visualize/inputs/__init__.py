"""First stage: what the given arrays are, where they lie, and which values matter."""
