"""A model folder: its config, preprocessing and weights, and the hardware that runs them."""
