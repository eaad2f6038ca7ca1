"""From a folder or a table's cell to scans, and from a scan to its files."""
