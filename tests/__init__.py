"""A regular package, or the ``tests`` that MONAI 1.5 installs would hide it."""
