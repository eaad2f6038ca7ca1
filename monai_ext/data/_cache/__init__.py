"""What the memory cache and the disk cache are made of."""
