"""The intensity, type and channel steps against MONAI's, in both forms."""

import copy
import inspect
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import monai.transforms
import numpy as np
import pytest
import torch
from monai.data import MetaTensor

import monai_ext.transforms as t
from monai_ext.errors import InputError
from monai_ext.transforms.intensity.statistics import percentiles
from tests.transforms.cases import SHAPES, scan, seeded, value_calls
from tests.transforms.chains import assert_is_monais
from tests.versions import IS_NEW, unless_older_monai

every_call = pytest.mark.parametrize(
    ("rank", "name", "arguments"),
    [pytest.param(r, *call, id=f"{r}d-{call[0]}-{n}") for r in (2, 3) for n, call in enumerate(value_calls(r))],
)
KINDS = {
    "float32": scan,
    "int16": lambda array: scan(array.astype(np.int16)),
    "tensor": torch.from_numpy,
    "numpy": lambda array: array,
    "gradient": lambda array: scan(array).requires_grad_() * 1,
}


def image(rank, seed=0):
    random = np.random.default_rng(seed)
    return (random.uniform(1, 99, (2, *SHAPES[rank])) * (random.random(SHAPES[rank]) > 0.3)).astype(np.float32)


def both(name, *keys, **arguments):
    return [seeded(getattr(library, name)(*keys, **arguments)) for library in (t, monai.transforms)]


def results(mine, given, reference, same):
    """torch refuses a few of these within a graph, and then does so for us too.

    Where MONAI fails on whole numbers or cuts off their fractions, test_any_input.py has what we give.
    """
    is_whole = str((same["a"] if isinstance(same, dict) else same).dtype) == "torch.int16"
    cutting = ("Shift", "HistogramShift", "SmoothField", *(() if IS_NEW else ("Normalize",)))
    if is_whole and type(mine).__name__.removeprefix("Rand").startswith(cutting):
        return None, None
    try:
        expected = reference(same)
    except RuntimeError as error:
        if is_whole:
            assert mine(given) is not None
            return None, None
        with pytest.raises(RuntimeError, match=re.escape(str(error)[:20])):
            mine(given)
        return None, None
    if type(mine).__name__.startswith("Rand"):  # Our skips have the dtype of a hit.
        inner = getattr(reference, "rand_gaussian_noise", reference)
        dtype = torch.float64 if getattr(inner, "dtype", None) is np.float64 else torch.float32

        def cast(value):
            return value.to(dtype) if isinstance(value, torch.Tensor) else value

        expected = {key: cast(value) for key, value in expected.items()} if isinstance(same, dict) else cast(expected)
    return mine(given), expected


def assert_same(found, expected):
    assert_is_monais(*(x.detach() if isinstance(x, torch.Tensor) else x for x in (found, expected)))
    if isinstance(expected, MetaTensor):
        assert found.meta.keys() == expected.meta.keys()
        assert getattr(found, "spatial_ndim", None) == getattr(expected, "spatial_ndim", None)
        assert torch.equal(found.affine, expected.affine)
        assert [record["class"] for record in found.applied_operations] == [
            r["class"] for r in expected.applied_operations
        ]


@every_call
@pytest.mark.parametrize("kind", KINDS)
def test_the_dict_form_is_monais(rank, name, arguments, kind):
    mine, reference = both(name, ["a", "b"], **arguments)
    for seed in range(4 if name.startswith("Rand") else 1):

        def sample(seed=seed):
            return {"a": KINDS[kind](image(rank, seed)), "b": KINDS[kind](image(rank, 9)), "a_meta_dict": {"factor": 3}}

        given = sample()
        found, expected = results(mine, given, reference, sample())
        if expected is None:
            break
        for key in "ab":
            assert_same(found[key], expected[key])
            assert (given[key] == sample()[key]).all()


@every_call
@pytest.mark.parametrize("kind", ["float32", "int16"])
def test_the_array_form_is_monais(rank, name, arguments, kind):
    known = inspect.signature(getattr(t, name[:-1])).parameters
    mine, reference = both(name[:-1], **{key: value for key, value in arguments.items() if key in known})
    for seed in range(4 if name.startswith("Rand") else 1):
        found, expected = results(mine, KINDS[kind](image(rank, seed)), reference, KINDS[kind](image(rank, seed)))
        if expected is not None:
            assert_same(found, expected)


@every_call
def test_without_metadata_tracking_and_after_pickling(rank, name, arguments, untracked):
    if "LowResolution" in name and not IS_NEW:
        pytest.skip("an older MONAI makes a MetaTensor all the same")
    mine, reference = both(name, "a", **arguments)
    found = pickle.loads(pickle.dumps(mine))({"a": torch.from_numpy(image(rank))})
    assert_same(found["a"], reference({"a": torch.from_numpy(image(rank))})["a"])


@pytest.mark.filterwarnings("ignore:Divide by zero", "ignore:invalid value", "ignore:The image's intensity")
@pytest.mark.parametrize("fill", [0, 5, np.nan, np.inf])
@pytest.mark.parametrize(
    ("name", "arguments"), [call for call in value_calls(3) if re.search("(?<!Adjust)Intensity|Histogram", call[0])]
)
def test_blank_and_broken_images(name, arguments, fill):
    array = np.full((2, 4, 4, 4), fill, np.float32) if np.isfinite(fill) else image(3)
    array[0, 1, 1, 1] = fill
    found, expected = (transform({"a": scan(array.copy())})["a"] for transform in both(name, "a", **arguments))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("lower", [0, 12.3, 50, 100])
def test_percentiles_of_more_than_a_million_voxels(lower):
    array = np.random.default_rng(0).normal(size=(1, 101, 100, 100)).astype(np.float32)
    mine, reference = both("ScaleIntensityRangePercentiles", lower / 2, 50 + lower / 2, 0, 1, clip=True)
    assert_same(mine(scan(array)), reference(scan(array)))


@pytest.mark.parametrize("arguments", [{}, {"nonzero": True}, {"nonzero": True, "channel_wise": True}])
@unless_older_monai("has no inverse for it")
def test_normalising_inverts(arguments):
    source = scan(np.tile(np.float32([0, 1, 2, 3]), (2, 5, 4, 1)))  # The 2 becomes 0, and must come back.
    transform = t.Compose([t.Flipd("a", 2), t.NormalizeIntensityd("a", **arguments)])
    back = transform.inverse(transform({"a": source}))["a"]
    np.testing.assert_allclose(back, source, atol=1e-5)
    assert back.applied_operations == []


def test_noise_leaves_the_random_state_where_monais_does():
    mine, reference = both("RandGaussianNoise", prob=1)
    for shape in [(1, 15, 17, 19), (1, 3, 3), (2, 40, 41)]:
        np.testing.assert_allclose(mine(torch.zeros(shape)), reference(torch.zeros(shape)), rtol=2e-7)
    assert mine.R.normal() == reference.R.normal()


def test_keys_share_a_draw_under_threads():
    transform, sample = t.RandShiftIntensityd(["a", "b"], 9, prob=1), {key: scan(image(3)) for key in "ab"}
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(transform, [sample] * 200))
    assert all(torch.equal(result["a"], result["b"]) for result in results)
    assert len({float(result["a"].sum()) for result in results}) > 190


def test_a_subclass_keeps_its_own_methods():
    class ByMedian(t.NormalizeIntensity):
        _mean = staticmethod(lambda values: values.median().item())

    class Doubled(t.ShiftIntensityd):
        def __call__(self, data):
            return {"a": super().__call__(data)["a"] * 2}

    source = scan(image(3))
    assert ByMedian()(source).median() == 0
    assert torch.equal(t.Compose([t.Flipd("a", 0), Doubled("a", 1)])({"a": source})["a"], (source.flip(1) + 1) * 2)
    replaced = t.RandScaleIntensityd("a", 0.1, prob=1)
    replaced.scaler = monai.transforms.RandScaleIntensity((1, 1), prob=1)
    assert torch.equal(replaced({"a": source})["a"], source * 2)


@pytest.mark.parametrize(
    ("transform", "value", "message"),
    [
        (t.ScaleIntensityd("a"), "scan.nii", "ScaleIntensityd: 'a' is 'scan.nii', not an image: load it first"),
        (t.RandGaussianNoised("a", 1), "scan.nii", "RandGaussianNoised: 'a' is 'scan.nii', not an image"),
        (t.Spacingd("a", 1), "scan.nii", "Spacingd: 'a' is 'scan.nii', not an image"),
        (t.NormalizeIntensityd("a", [1, 2, 3], channel_wise=True), None, r"'a' \(x.nii\).*subtrahend has 3"),
        (t.GaussianSmoothd("a", (1, 2)), None, r"'a' \(x.nii\).*sigma=\(1, 2\)"),
        (t.EnsureChannelFirstd("a"), None, r"'a' \(x.nii\).*original_channel_dim"),
        (t.RandCropByPosNegLabeld("a", "a", 99), None, r"'a' \(x.nii\).*99"),
    ],
)
def test_an_error_names_the_key_the_file_and_the_value(transform, value, message):
    loaded = MetaTensor(image(3), meta={"filename_or_obj": "x.nii"})
    with pytest.raises(InputError, match=message):
        copy.deepcopy(transform)({"a": value or loaded})


@pytest.mark.parametrize("background", [0, 1, 20, 50, 99, 100])
def test_percentiles_on_either_side_of_a_background_are_numpys(background):
    random = np.random.default_rng(background)
    values = random.permutation(np.where(np.arange(100) < background, -3, random.random(100))).astype(np.float32)
    percents = np.linspace(0, 100, 301)
    np.testing.assert_allclose(percentiles(values.copy(), *percents), np.percentile(values, percents), atol=1e-4)
