"""The fall-through, and all that leans on MONAI's private behaviour or version.

No other package of ours names a private attribute, method or function of MONAI's.
"""
