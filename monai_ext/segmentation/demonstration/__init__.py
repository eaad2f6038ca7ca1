"""From scans to masks and a report on one brain, offline."""
