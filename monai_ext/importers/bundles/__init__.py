"""A model's config from a MONAI bundle. What changes the bundle's masks is carried over, or the bundle is refused."""
