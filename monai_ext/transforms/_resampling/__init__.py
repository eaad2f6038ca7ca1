"""From steps to voxels."""
