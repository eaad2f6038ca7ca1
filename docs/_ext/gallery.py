"""``gallery``: a picture of each transform. ``transform-picture``: one of the call in its body."""

import re
from collections.abc import Iterator
from typing import Any

import nibabel
import numpy as np
import torch
from PIL import Image
from sphinx.application import Sphinx

from _ext.catalogue import own_names
from _ext.gallery_calls import CALLS, REGRIDDING, name_in, without_a_picture
from _ext.generated import Generated
from _ext.template import template
from monai_ext import transforms
from monai_ext.visualize import Overlay, picture_grid

_SIZE = 250
_COLUMNS = 88
_SEED = 3
_WINDOW = (-36, 310)  # Zero is dark grey, so that the edge of the array shows.
_CLASSES = {1: "left white matter", 2: "ball"}


class TransformPicture(Generated):
    required_arguments = 1
    has_content = True

    def lines(self) -> Iterator[str]:
        yield from self.shown(self.arguments[0], "\n".join(self.content))

    def shown(self, name: str, call: str, *, own_affine: bool = False) -> Iterator[str]:
        result = _result_of(call)
        if isinstance(result, list):
            picture = picture_grid([_draw(one, own_affine, one_plane=True) for one in result], columns=len(result))
        else:
            picture = _draw(result, own_affine)
        picture.save(file := self.picture_file(f"{name}.png"))
        yield f"```python\n{_wrapped(call)}\n```\n"
        yield self.image(file, f"The template after {name}")


class Gallery(TransformPicture):
    required_arguments = 0
    has_content = False

    def lines(self) -> Iterator[str]:
        if missing := sorted(without_a_picture(set(own_names("transform")))):
            raise self.error(f"the gallery has no picture of {', '.join(missing)}: add a call to gallery_calls.py")
        yield "## The input\n"
        yield from self.shown("Identityd", "Identityd(keys)")
        for section, calls in CALLS.items():
            yield f"## {section}\n"
            for call in calls:
                yield f"### {{py:class}}`~monai_ext.transforms.{name_in(call)}`\n"
                yield from self.shown(name_in(call), call, own_affine=section == REGRIDDING)


def _result_of(call: str) -> Any:
    """Evaluate the very text that the page shows."""
    sample: dict[str, Any] = {key: volume.clone() for key, volume in template().items()}
    if "2D" in name_in(call):
        sample = {key: volume.as_tensor()[..., volume.shape[-1] // 2] for key, volume in sample.items()}
    scope = {name: getattr(transforms, name) for name in transforms.__all__}
    scope |= {"keys": list(sample), "modes": ("bilinear", "nearest"), "sample": sample, "torch": torch}
    result = eval(call, scope)
    if isinstance(result, transforms.Randomizable):
        result.set_random_state(_SEED)
    return result(sample) if callable(result) else result


def _draw(result: dict[str, Any], own_affine: bool, *, one_plane: bool = False) -> Image.Image:
    image, label = (np.asarray(result[key])[0] for key in ("image", "label"))
    shape = np.array(image.shape)
    title = " × ".join(map(str, shape))
    if image.ndim == 2 or one_plane:
        image, label = (each if each.ndim == 2 else each[..., shape[2] // 2] for each in (image, label))
        upright = (each.T[::-1, ::-1] for each in (image, label))  # As the axial plane of the other pictures lies.
        return Overlay(*upright, title=title, window=_WINDOW).planes(size=_SIZE - 60 * one_plane)
    # A sample's own affine would undo its motion, so the others are drawn on the template's axes, about their middle.
    affine = nibabel.affines.from_matvec(np.eye(3), -(shape // 2))
    if own_affine:
        affine = result["image"].affine.numpy()
        sizes = " × ".join(f"{size:.2g}" for size in nibabel.affines.voxel_sizes(affine))
        title += f" voxels of {sizes} mm, {''.join(nibabel.aff2axcodes(affine))}"
    overlay = Overlay(image, label, affine=affine, title=title, window=_WINDOW, class_names=_CLASSES)
    return overlay.planes(through="center", size=_SIZE)


def _wrapped(call: str) -> str:
    call = call.replace("'", '"')
    if "\n" in call or len(call) <= _COLUMNS:
        return call
    cut = max(found.start() for found in re.finditer(r" \w+=", call[:_COLUMNS]))
    return f"{call[:cut]}\n{' ' * call.index('(')}{call[cut:]}"


def setup(app: Sphinx) -> None:
    app.add_directive("gallery", Gallery)
    app.add_directive("transform-picture", TransformPicture)
