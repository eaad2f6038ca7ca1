"""Where MONAI's random transforms keep their latest draw, and the draws that they make and never use.

A seeded run is MONAI's only if ours use up the same random numbers.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

is_hit = attrgetter("_do_transform")
drawn_axis = attrgetter("_axis")
drawn_turns = attrgetter("_rand_k")
drawn_zoom = attrgetter("_zoom")
drawn_slices = attrgetter("_slices")
drawn_size = attrgetter("_size")
drawn_offset = attrgetter("_offset")
drawn_coefficients = attrgetter("_coeff")


def draw_motion(transform: Any) -> None:
    """After ``randomize``, a transform with a ``RandAffineGrid`` draws its motion again, and uses the second."""
    transform.rand_affine_grid.randomize()


def draw_elastic(transform: Any, draw_noise: Callable[[], None]) -> None:
    """The draws of a ``Rand3DElastic`` after its coin."""
    draw_noise()
    transform.magnitude = transform.R.uniform(*transform.magnitude_range)
    transform.sigma = transform.R.uniform(*transform.sigma_range)
    transform.rand_affine_grid.randomize()


def draw_elasticd(transform: Any, draw_noise: Callable[[], None]) -> None:
    """Those of a ``Rand3DElasticd``, which makes them even when it skips."""
    transform.randomize(None)
    transform.rand_3d_elastic.R.rand()
    draw_elastic(transform.rand_3d_elastic, draw_noise)
