"""Lists of scans, with their labels, groups and splits."""
