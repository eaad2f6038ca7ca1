"""Where in a scan the evidence for a class lies."""
