# Write a made-up scan, head.nii.gz, and its mask of two classes, mask.nii.gz.
import nibabel
import numpy as np

x, y, z = np.meshgrid(*(np.linspace(-1, 1, size) for size in (40, 48, 40)), indexing="ij")
radius = np.sqrt(x**2 + y**2 + z**2)
mask = np.where((x + 0.5) ** 2 + y**2 + z**2 < 0.06, 2, radius < 0.25).astype(np.uint8)
head = (radius < 0.9) * (100 + 60 * mask + np.random.default_rng(0).normal(0, 5, mask.shape))
affine = np.diag([2.0, 2.0, 2.0, 1.0])
nibabel.Nifti1Image(head.astype(np.float32), affine).to_filename("head.nii.gz")
nibabel.Nifti1Image(mask, affine).to_filename("mask.nii.gz")
