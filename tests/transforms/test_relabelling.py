"""The steps that renumber or list a label map's classes, against MONAI's."""

import monai.transforms as mt
import numpy as np
import pytest
import torch

import monai_ext.transforms as t
from tests.transforms.cases import scan
from tests.versions import unless_older_monai

LABELS = np.random.default_rng(0).integers(0, 6, (1, 37, 31, 33))
KINDS = {
    "float32": lambda array: scan(array.astype(np.float32)),
    "uint8": lambda array: scan(array.astype(np.uint8)),
    "fortran": lambda array: scan(torch.from_numpy(np.asfortranarray(array, np.int16))),
    "negative": lambda array: scan(array - 2),
    "fractions": lambda array: scan(array / 2),
    "large": lambda array: scan(array * 10**6),
    "mask": lambda array: scan(array > 3),
    "half": lambda array: scan(array.astype(np.float16)),
    "tensor": lambda array: torch.from_numpy(array.copy()),
    "numpy": lambda array: array.astype(np.float32),
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def assert_equal(found, expected):
    assert (type(found), found.dtype, found.shape) == (type(expected), expected.dtype, expected.shape)
    np.testing.assert_array_equal(found, expected)
    if hasattr(expected, "meta"):
        assert found.meta.keys() == expected.meta.keys()
        assert getattr(found, "spatial_ndim", None) == getattr(expected, "spatial_ndim", None)
        assert torch.equal(found.affine, expected.affine)
        assert len(found.applied_operations) == len(expected.applied_operations)


def compare(name, make, **arguments):
    given = make()
    expected = getattr(mt, name)(**arguments)(make())
    assert_equal(getattr(t, name)(**arguments)(given), expected)
    assert_equal(getattr(t, f"{name}d")("a", **arguments)({"a": given})["a"], expected)
    assert_equal(given, make())


@every_kind
@pytest.mark.parametrize("part", [np.s_[:], 0, (0, 0), [0, 0]], ids=["channel", "3d", "2d", "channels"])
def test_brats_regions(kind, part):
    compare("ConvertToMultiChannelBasedOnBratsClasses", lambda: kind(LABELS[part]))


@unless_older_monai("has one number for the enhancing tumour")
@pytest.mark.parametrize("number", [3, 260])
def test_brats_regions_with_another_number(number):
    compare("ConvertToMultiChannelBasedOnBratsClasses", lambda: KINDS["uint8"](LABELS), et_label=number)


@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.int16, torch.int64, torch.float16, bool])
@pytest.mark.parametrize("pairs", [{1: 2, 2: 1, 9: 3}, {0: -1, -2: 300, 0.5: 4, 5: 2.5}])
def test_mapped_values(kind, dtype, pairs):
    compare("MapLabelValue", lambda: kind(LABELS), orig_labels=[*pairs], target_labels=[*pairs.values()], dtype=dtype)


def test_relabelling_between_other_steps():
    def run(library):
        steps = [
            library.Flipd("a", 1),
            library.MapLabelValued("a", [3, 5], [4, 0]),
            library.Rotate90d("a"),
            library.ConvertToMultiChannelBasedOnBratsClassesd("a"),
            library.CenterSpatialCropd("a", 24),
            library.Flipd("a", 2),
        ]
        return library.Compose(steps)({"a": KINDS["fortran"](LABELS)})["a"]

    found, expected = run(t), run(mt)
    assert found.dtype == expected.dtype
    assert torch.equal(found, expected)
    np.testing.assert_allclose(found.affine, expected.affine, atol=1e-9)
