"""Tables as people save them, and those that we write."""
