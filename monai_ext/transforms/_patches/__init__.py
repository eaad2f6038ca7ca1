"""Where a patch or a crop lies."""
