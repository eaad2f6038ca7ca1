"""Speed and memory, as ratios to peers within one run. See ``python -m benchmarks --help``."""
