"""The scan that the manual's pictures show."""

import functools

import numpy as np
from monai.data import MetaTensor
from scipy import ndimage

from monai_ext.io import read_scan
from monai_ext.io.images.mni152 import template_path

BALL = (30, 26, 20)  # In RAS millimetres: in the right frontal lobe.


@functools.cache
def template() -> dict[str, MetaTensor]:
    """Return the MNI152 template with a lopsided mask: 1 is the left white matter, and 2 a ball on the right."""
    image = read_scan(template_path())
    voxels, affine = image.numpy()[0], image.affine.numpy()
    indices = np.ogrid[tuple(slice(size) for size in voxels.shape)]
    x, y, z = (affine[axis, axis] * index + affine[axis, 3] for axis, index in enumerate(indices))
    mask = ((ndimage.uniform_filter(voxels, 5) > 0.8 * voxels.max()) & (x < 0) & (z > -15)).astype(np.float32)
    mask[(x - BALL[0]) ** 2 + (y - BALL[1]) ** 2 + (z - BALL[2]) ** 2 < 15**2] = 2
    return {"image": image, "label": MetaTensor(mask[None], affine=image.affine)}
