"""Watches a run and its network from the side, without changing their course."""
