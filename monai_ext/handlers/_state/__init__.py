"""Reads an engine: the images, names and numbers in its batches and outputs, and each rank's share of them."""
