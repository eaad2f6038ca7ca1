"""The steps that keep a label map's dtype or renumber its classes, and the lists of its voxels, against MONAI's."""

import monai.transforms as mt
import numpy as np
import pytest
import torch
from scipy import ndimage

import monai_ext.transforms as t
from tests.transforms.cases import scan, seeded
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
    expected = seeded(getattr(mt, name)(**arguments))(make())
    assert_equal(seeded(getattr(t, name)(**arguments))(given), expected)
    steps = (seeded(getattr(library, f"{name}d")("a", **arguments)) for library in (t, mt))
    assert_equal(next(steps)({"a": given})["a"], next(steps)({"a": make()})["a"])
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


@every_kind
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandCoarseDropout", {}),
        ("RandCoarseDropout", {"prob": 0}),
        ("RandCoarseDropout", {"fill_value": 1, "max_holes": 6, "max_spatial_size": (9, 9, -1)}),
        ("RandCoarseDropout", {"fill_value": (2, 9), "dropout_holes": False}),
        ("RandCoarseShuffle", {}),
    ],
)
def test_holes(kind, name, arguments):
    compare(name, lambda: kind(LABELS), **{"holes": 3, "spatial_size": 5, "prob": 1} | arguments)


def rings(rank, seed):
    """Classes that enclose each other, numbered so that a set does not hold them in order."""
    random = np.random.default_rng(seed)
    heights = ndimage.gaussian_filter(random.normal(size=(26, 23, 19)[:rank]), 2)
    levels = np.digitize(heights, np.quantile(heights, [0.3, 0.75, 0.9, 0.97]))
    return (np.append(0, random.permutation([1, 2, 8, 33]))[levels] * (random.random(levels.shape) > 0.03))[None]


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("connectivity", [None, 1, 2])
@pytest.mark.parametrize("chosen", [None, (33, 1, 7)])
def test_filled_holes(rank, connectivity, chosen):
    for seed, kind in enumerate(KINDS.values()):
        labels = rings(rank, seed)
        compare("FillHoles", lambda: kind(labels), applied_labels=chosen, connectivity=connectivity)  # noqa: B023
    masks = np.concatenate([labels == number for number in (0, 1, 5, 2, 8)]) * 2
    compare("FillHoles", lambda: scan(masks.copy()), applied_labels=chosen and (1, 2), connectivity=connectivity)
    assert (t.FillHoles()(labels).numpy() != labels).any()


@pytest.mark.parametrize("kind", ["float32", "fortran", "fractions", "negative", "mask", "tensor", "numpy"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("FgBgToIndicesd", {}),
        ("FgBgToIndicesd", {"image_key": "image", "image_threshold": 0.4}),
        ("ClassesToIndicesd", {"num_classes": 7}),
        ("ClassesToIndicesd", {"num_classes": 3, "image_key": "image", "image_threshold": 0.5}),
        ("ClassesToIndicesd", {"num_classes": 3, "max_samples_per_class": 7}),
    ],
)
def test_listed_voxels(kind, channels, name, arguments):
    labels = LABELS if channels == 1 else np.concatenate([number == LABELS for number in range(3)]) * 1
    image = np.random.default_rng(0).random((2, *LABELS.shape[1:]), np.float32)
    sample = {"label": KINDS[kind](labels), "image": {"numpy": np.copy, "tensor": torch.tensor}.get(kind, scan)(image)}
    found, expected = (getattr(library, name)("label", **arguments)(sample) for library in (t, mt))
    assert list(found) == list(expected)
    for key in expected.keys() - sample.keys():
        lists = (result[key] if isinstance(result[key], list) else [result[key]] for result in (found, expected))
        for pair in zip(*lists, strict=True):
            assert_equal(*pair)


def test_listed_voxels_as_coordinates():
    labels, shape = scan(LABELS[:, :4, :5, :6] > 2), (4, 5, 6)
    assert_equal(*(library.FgBgToIndices(output_shape=shape)(labels)[0] for library in (t, mt)))
    assert_equal(*(library.ClassesToIndices(2)(labels, output_shape=shape)[1] for library in (t, mt)))
