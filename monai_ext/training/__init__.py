"""`train`: the one loop from labelled scans to a model folder. The task's `Training` supplies the rest."""
