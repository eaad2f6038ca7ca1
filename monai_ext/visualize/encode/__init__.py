"""Last stage: pixels to the bytes of a file."""
