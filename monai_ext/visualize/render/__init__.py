"""Third stage: slices and curves to pixels."""
