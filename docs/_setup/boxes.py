# Add a box, by its two corners in voxels, and the box's class.
import torch

boxes = {**sample, "box": torch.tensor([[15.0, 18, 15, 25, 30, 25]]), "class": torch.tensor([0])}  # noqa: F821
