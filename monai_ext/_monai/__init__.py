"""The fall-through, and all that leans on MONAI's private behaviour or version."""
