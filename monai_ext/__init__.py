"""Fast spatial transforms, truthful TensorBoard handlers and 3D classification for MONAI.

Importing this package loads neither torch nor MONAI; its subpackages do.
"""
