"""Each class against MONAI's of the same name."""

import copy
import pickle
import re

import monai.transforms
import numpy as np
import pytest
import torch
from monai.data import MetaTensor, set_track_meta, to_affine_nd

import monai_ext.transforms
from monai_ext import registry
from monai_ext.registry.signatures import parameters_of
from tests.transforms.cases import (
    CALLS,
    KEYS,
    assert_same_voxels,
    calls,
    each,
    every_call,
    full_sample,
    ours,
    quiet,
    theirs,
    value_calls,
)
from tests.versions import IS_NEW

pytestmark = quiet
RESIZES = re.compile("Resized|Zoomd")
REPLACED = [name for name in registry.names("transform") if hasattr(monai.transforms, name)]


def records_a_false_affine(name, arguments):
    aligning = ("Affined",) if IS_NEW else ("Affined", "Resized")
    return "Elastic" in name or (name in aligning and "align_corners" in arguments) or name == "RandAffined"


@every_call
def test_same_seed_same_result(rank, name, arguments):
    mine, reference = ours(name, arguments), theirs(name, arguments)
    for _ in range(6 if name.startswith("Rand") else 1):
        results, expected = mine(full_sample(rank)), reference(full_sample(rank))
        assert_same_voxels(results, expected)
        for result, wanted in zip(each(results), each(expected), strict=True):
            assert list(result) == list(wanted)
            for key in KEYS:
                assert isinstance(result[key], MetaTensor)
                assert result[key].dtype == (torch.float32 if "Distortion" in name else wanted[key].dtype)
                assert result[key].meta.keys() == wanted[key].meta.keys()
                assert len(result[key].applied_operations) == 1
                if not records_a_false_affine(name, arguments):
                    np.testing.assert_allclose(result[key].affine, wanted[key].affine, atol=1e-4)


@every_call
def test_inverse_matches(rank, name, arguments):
    mine, reference = ours(name, arguments), theirs(name, arguments)
    if not hasattr(mine, "inverse"):
        return
    sample = full_sample(rank)
    for result in each(mine(sample)):
        back = mine.inverse(result)
        for key in KEYS:
            assert back[key].shape == sample[key].shape
            assert back[key].applied_operations == []
            assert len(result[key].applied_operations) == 1
            np.testing.assert_allclose(back[key].affine, sample[key].affine, atol=1e-6)
    if hasattr(reference, "inverse"):
        assert_same_voxels(back, reference.inverse(reference(full_sample(rank))))


@every_call
def test_the_input_is_untouched(rank, name, arguments):
    transform, sample = ours(name, arguments), full_sample(rank)
    before = copy.deepcopy(sample)
    for _ in range(4):
        transform(sample)
    for key in KEYS:
        assert torch.equal(sample[key], before[key])
        assert torch.equal(sample[key].affine, before[key].affine)
        assert sample[key].meta.keys() == before[key].meta.keys()
        assert sample[key].applied_operations == sample[key].pending_operations == []


@every_call
def test_lazy_equals_eager(rank, name, arguments):
    assert_lazy_equals_eager(monai_ext.transforms.Compose, rank, name, arguments)


@pytest.mark.parametrize(("rank", "name", "arguments"), [call for call in CALLS if not RESIZES.search(call.id)])
def test_lazy_equals_eager_in_monais_compose(rank, name, arguments):
    if name == "Affined" and "align_corners" in arguments and not IS_NEW:
        pytest.skip("an older MONAI's resolver stretches these")
    assert_lazy_equals_eager(monai.transforms.Compose, rank, name, arguments)


@pytest.mark.parametrize(("name", "size"), [("Resized", {"spatial_size": (11, 25, 15)}), ("Zoomd", {"zoom": 1.3})])
def test_monais_compose_resizes_by_plain_sampling(name, size):
    pipeline = monai.transforms.Compose([ours(name, size | {"mode": ("area", "nearest")})], lazy=True)
    result, expected = pipeline(full_sample(3)), theirs(name, size | {"mode": "trilinear"})(full_sample(3))
    np.testing.assert_allclose(result["image"], expected["image"], atol=1e-4)
    assert set(np.unique(result["label"])) == {0, 3, 7}


def assert_lazy_equals_eager(compose, rank, name, arguments):
    lazy, eager = (compose([ours(name, arguments)], lazy=lazy).set_random_state(5) for lazy in (True, False))
    for _ in range(3 if name.startswith("Rand") else 1):
        results, expected = lazy(full_sample(rank)), eager(full_sample(rank))
        assert_same_voxels(results, expected)
        for result, wanted in zip(each(results), each(expected), strict=True):
            affines = (to_affine_nd(rank, sample["image"].affine) for sample in (result, wanted))
            np.testing.assert_allclose(*affines, atol=1e-6)
            assert not result["image"].pending_operations


@every_call
def test_gradients_flow(rank, name, arguments):
    sample = full_sample(rank)
    expected = ours(name, arguments)(sample)
    sample["image"].requires_grad_()
    sample["label"] = sample["label"].float().requires_grad_()
    results = ours(name, arguments)(sample)
    assert_same_voxels(results, expected)
    image_mode = arguments.get("mode", [None])[0]
    if image_mode != 3 and arguments.get("mode") != "symmetric":  # Those run in SciPy and NumPy, as MONAI's do.
        each(results)[0]["image"].sum().backward()
        assert sample["image"].grad.sum() > 0


@every_call
@pytest.mark.parametrize("lazy", [False, True])
def test_works_without_metadata_tracking(lazy, rank, name, arguments, untracked):
    def run():
        return monai_ext.transforms.Compose([ours(name, arguments)], lazy=lazy).set_random_state(2)(full_sample(rank))

    results = run()
    assert type(each(results)[0]["image"]) is torch.Tensor
    set_track_meta(True)
    assert_same_voxels(results, run())


@every_call
def test_survives_pickling(rank, name, arguments):
    transform = ours(name, arguments)
    transform(full_sample(rank))
    assert_same_voxels(pickle.loads(pickle.dumps(transform))(full_sample(rank)), transform(full_sample(rank)))


@pytest.mark.filterwarnings("ignore:.*MetaTensor")
@pytest.mark.parametrize(("name", "arguments"), [call for call in calls(3) if "Match" not in call[0]])
def test_takes_numpy_arrays(name, arguments):
    sample = full_sample(3)
    sample |= {key: sample[key].numpy() for key in KEYS}
    assert_same_voxels(ours(name, arguments)(sample), theirs(name, arguments)(sample))


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("Spacingd", {"pixdim": (2, 2, 2)}, (1, 8, 8, 8, 3)),
        ("Flipd", {}, (1, 8)),
        ("Resized", {"spatial_size": (4,)}, (1, 8)),
        ("Resized", {"spatial_size": (4, 4, 2)}, (1, 8, 8)),
    ],
)
def test_other_ranks_are_left_to_monai(name, arguments, shape):
    sample = {key: MetaTensor(torch.rand(shape)) for key in KEYS}
    mine, reference = ours(name, arguments), theirs(name, arguments)
    assert_same_voxels(mine(sample), reference(sample))
    assert_same_voxels(mine.inverse(mine(sample)), reference.inverse(reference(sample)))


def test_the_calls_cover_every_drop_in():
    composing = {"Compose", "OneOf", "SomeOf", "RandomOrder", "Invertd", "LoadImaged", "LoadImage"}
    composing |= {"SaveImage", "SaveImaged", "SplitDim", "SplitDimd", "Transpose", "Transposed"}  # In test_keys.py.
    composing |= {name + form for name in ("GridPatch", "GridSplit", "RandGridPatch") for form in ("", "d")}
    composing |= {"CopyItemsd"}  # In tests/data/test_other_steps.py.
    on_labels = ("ClassesToIndices", "ConvertToMultiChannelBasedOnBratsClasses", "FgBgToIndices", "FillHoles")
    on_labels += ("MapLabelValue", "RandCoarseDropout", "RandCoarseShuffle")  # In test_relabelling.py.
    composing |= {name + form for name in on_labels for form in ("", "d")}
    composing |= {"ApplyPending", "ApplyPendingd"}  # In test_lazy.py.
    later = ("Activations", "AsDiscrete", "Invert", "KeepLargestConnectedComponent")  # In test_postprocessing.py.
    composing |= {name + form for name in later for form in ("", "d")}
    covered = {name for rank in (2, 3) for name, _ in calls(rank) + value_calls(rank)}
    assert covered | {name[:-1] for name in covered} == set(REPLACED) - composing


@pytest.mark.parametrize("name", REPLACED)
def test_has_monais_arguments_and_aliases(name):
    mine, reference = getattr(monai_ext.transforms, name), getattr(monai.transforms, name)
    assert issubclass(mine, reference)
    assert mine is not reference
    parameters, wanted = parameters_of(mine), parameters_of(reference)
    assert [p for p in parameters.values() if p.name in wanted] == list(wanted.values())
    assert all(p.kind is p.KEYWORD_ONLY for p in parameters.values() if p.name not in wanted)
    for alias, value in vars(monai.transforms).items():
        if value is reference:
            assert getattr(monai_ext.transforms, alias) is registry.get(alias) is mine


def test_every_other_name_is_monais():
    assert monai_ext.transforms.Lambdad is monai.transforms.Lambdad
    assert {name for name in vars(monai.transforms) if name[0] != "_"} <= set(dir(monai_ext.transforms))
    with pytest.raises(AttributeError, match="has the name 'Nothingd'"):
        _ = monai_ext.transforms.Nothingd


def test_missing_keys():
    sample = {"image": full_sample(3)["image"]}
    with pytest.raises(KeyError, match="label"):
        ours("RandAffined", {})(sample)
    transform = ours("Rotated", {"angle": 0.3, "allow_missing_keys": True})
    assert list(transform(sample)) == ["image"]
    assert transform({"other": 1}) == {"other": 1}
