"""The array form of each spatial transform against MONAI's."""

import inspect
import pickle

import monai.transforms
import nibabel
import numpy as np
import pytest
import torch

import monai_ext.transforms as t
from tests.transforms.cases import OBLIQUE, each, every_call, full_sample, quiet, seeded

pytestmark = quiet
PER_KEY = ("mode", "padding_mode", "align_corners", "anti_aliasing")


def built(library, name, arguments, sample):
    """The transform with the image's settings, and what its call needs beside the image."""
    kind = getattr(library, name[:-1])
    settings = {key: value[0] if key in PER_KEY and type(value) is tuple else value for key, value in arguments.items()}
    settings = {key: value for key, value in settings.items() if not key.endswith(("_key", "_keys", "key_dst"))}
    settings |= {"image_only": True} if name == "Affined" else {}
    entries = {"label_key": "label", "w_key": "weight_map", "key_dst": "img_dst", "dst_keys": "dst_affine"}
    given = {option: sample[arguments[key]] for key, option in entries.items() if key in arguments}
    on_call = inspect.signature(getattr(monai.transforms, name[:-1]).__call__).parameters
    given |= {
        key: settings.pop(key)
        for key in list(settings)
        if key in on_call and key not in inspect.signature(kind).parameters
    }
    return seeded(kind(**settings)), given


def first(result):
    return [item[0] if type(item) is tuple else item for item in each(result)]


@every_call
def test_same_seed_same_result(rank, name, arguments):
    sample = full_sample(rank)
    sample["label"] = sample["label"].float()  # MONAI finds no true background in uint8.
    (mine, given), (reference, _) = (built(x, name, arguments, sample) for x in (t, monai.transforms))
    mine = pickle.loads(pickle.dumps(mine))
    for _ in range(4 if name.startswith("Rand") else 1):
        results, expected = (first(step(full_sample(rank)["image"], **given)) for step in (mine, reference))
        for found, wanted in zip(results, expected, strict=True):
            assert (type(found), found.dtype) == (type(wanted), wanted.dtype)
            np.testing.assert_allclose(found, wanted, atol=1e-4)


@every_call
def test_the_inverse_returns_to_the_grid(rank, name, arguments):
    source = full_sample(rank)["image"]
    transform, given = built(t, name, arguments, full_sample(rank))
    for result in first(transform(source, **given)):
        back = transform.inverse(result)
        assert (back.shape, back.applied_operations, source.applied_operations) == (source.shape, [], [])
        np.testing.assert_allclose(back.affine, source.affine, atol=1e-6)


@pytest.mark.parametrize("name", ["RandAffine", "RandRotate", "RandZoom", "RandFlip", "RandRotate90", "RandAxisFlip"])
def test_a_draw_can_be_used_again(name):
    more = {"RandAffine": {"rotate_range": 1}, "RandRotate": {"range_x": 1}}.get(name, {})
    transform, source = getattr(t, name)(prob=1, **more).set_random_state(0), full_sample(3)["image"]
    reference = getattr(monai.transforms, name)(prob=1, **more).set_random_state(0)
    transform(source), reference(source.clone())
    np.testing.assert_allclose(transform(source, randomize=False), reference(source, randomize=False), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int32, np.float64, ">f4"])
@pytest.mark.parametrize("shape", [(20, 33, 17), (20, 17, 18, 3), (20, 33)])
def test_the_classification_tutorials_chain(tmp_path, shape, dtype):
    voxels = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    nibabel.save(nibabel.Nifti1Image(voxels, OBLIQUE), tmp_path / "scan.nii.gz")

    def run(x):
        steps = [x.LoadImage(), x.ScaleIntensity(), x.EnsureChannelFirst(), x.SpatialPad((24,) * min(len(shape), 3))]
        steps += [x.Resize((12,) * min(len(shape), 3)), x.RandRotate90(1)]
        return [x.Compose(steps[:count]).set_random_state(0)(tmp_path / "scan.nii.gz") for count in (1, 2, 3, 6)]

    for found, expected in zip(run(t), run(monai.transforms), strict=True):
        torch.testing.assert_close(found.as_tensor(), expected.as_tensor())
        torch.testing.assert_close(found.affine, expected.affine)
        assert found.meta.keys() == expected.meta.keys()
        assert getattr(found, "spatial_ndim", None) == getattr(expected, "spatial_ndim", None)


@pytest.mark.parametrize(("name", "arguments"), [("Flip", {}), ("Resize", {"spatial_size": (4,)})])
def test_a_signal_is_left_to_monai(name, arguments):
    mine, reference = (getattr(library, name)(**arguments) for library in (t, monai.transforms))
    signal = torch.rand(1, 8)
    assert torch.equal(mine(signal), reference(signal))
    assert torch.equal(mine.inverse(mine(signal)), reference.inverse(reference(signal)))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"Spacing: 'img' is 'scan\.nii', not an image"):
        t.Spacing(1)("scan.nii")
    with pytest.raises(ValueError, match=r"Flip on 'img' of shape \(1, 4, 4\): 5 are not distinct spatial axes"):
        t.Flip(5)(torch.rand(1, 4, 4))
