"""``coordinates-picture``: one slice of the template, stored in two axis orders and placed in the patient's space."""

from collections.abc import Iterator

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from monai.data import MetaTensor
from nibabel.affines import apply_affine
from sphinx.application import Sphinx

from _ext.generated import Generated
from _ext.template import BALL, template
from monai_ext.transforms import Orientationd

_MARK = "#e69f00"
_TOWARDS = {"R": "right", "L": "left", "A": "anterior", "P": "posterior"}


class CoordinatesPicture(Generated):
    def lines(self) -> Iterator[str]:
        with matplotlib.style.context(["dark_background", {"font.size": 11}]):
            figure = Figure(figsize=(9.6, 3.9), dpi=160)
            figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.1)
            *stored, world = figure.subplots(1, 3, width_ratios=(1.15, 1.15, 1))
            for axes, codes in zip(stored, ("RAS", "LPS"), strict=True):
                _draw_stored(axes, Orientationd("image", codes)({"image": template()["image"]})["image"], codes)
            _draw_world(world, template()["image"])
            figure.savefig(file := self.picture_file("coordinates.png"))
        yield self.image(file, "A point has other indices in a RAS and an LPS array, and one position in the patient")


def _index(image: MetaTensor) -> list[int]:
    return apply_affine(np.linalg.inv(image.affine.numpy()), BALL).round().astype(int).tolist()


def _draw_stored(axes: Axes, image: MetaTensor, codes: str) -> None:
    i, j, k = _index(image)
    axes.imshow(image.numpy()[0, :, :, k], cmap="gray")
    axes.plot(j, i, "o", color=_MARK, markeredgecolor="black", markersize=10)
    axes.set(xlabel=f"j, towards {_TOWARDS[codes[1]]}", ylabel=f"i, towards {_TOWARDS[codes[0]]}")
    axes.set_title(f"An array stored as {codes}\nvoxel ({i}, {j}, {k})")


def _draw_world(axes: Axes, image: MetaTensor) -> None:
    plane = image.numpy()[0, :, :, _index(image)[2]]
    low, high = apply_affine(image.affine.numpy(), [(-0.5, -0.5, 0), (*(np.array(plane.shape) - 0.5), 0)])
    axes.imshow(plane.T, cmap="gray", origin="lower", extent=(low[0], high[0], low[1], high[1]))
    axes.plot(*BALL[:2], "o", color=_MARK, markeredgecolor="black", markersize=10)
    axes.invert_xaxis()  # The radiological convention, as in every picture of the product.
    axes.set(xlabel="x (mm), towards right", ylabel="y (mm), towards anterior")
    axes.set_title(f"Either, through its affine\n{BALL} mm")


def setup(app: Sphinx) -> None:
    app.add_directive("coordinates-picture", CoordinatesPicture)
