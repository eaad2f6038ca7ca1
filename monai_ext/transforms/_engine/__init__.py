"""What the transforms share. A transform plans a `Step` for each key; `resolve` turns steps into voxels."""
