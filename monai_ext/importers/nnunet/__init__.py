"""A model from a results folder of nnU-Net v2. What changes its masks is carried over, or the folder is refused."""
