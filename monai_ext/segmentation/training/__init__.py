"""Training a segmenter: its plan, its patches, its loss and its validation."""
