"""Scans in each format to voxels and an affine."""
