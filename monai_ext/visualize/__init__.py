"""Arrays and an affine to pictures. This package knows nothing of engines, and exports no public names."""
