"""Compiled sampling and smoothing on NumPy arrays. Nothing here imports torch or MONAI.

Arrays are channel first. A coordinate is a voxel index: voxel ``i`` has its centre at ``i`` and covers ``i ± 0.5``.
A matrix is homogeneous and takes a column of output indices to source indices: ``source = matrix @ (i, j, k, 1)``.
"""

from monai_ext.kernels.sampler import Displacement, Window, sample

__all__ = ["Displacement", "Window", "sample"]
