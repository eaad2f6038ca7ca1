"""From a network's scores to a saved mask, against MONAI."""

import gzip

import monai.transforms
import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy import ndimage
from scipy.spatial.transform import Rotation

import monai_ext.transforms as ours
from monai_ext.transforms import inverse_argmax
from monai_ext.transforms._resampling import resolve

LIBRARIES = (ours, monai.transforms)
PREPROCESSING = {
    "ct": lambda t: [t.Orientationd("image", "RAS"), t.Spacingd("image", (1.5, 1.5, 1.5)), t.EnsureTyped("image")],
    "halves": lambda t: [t.Spacingd("image", (2, 1.5, 4))],
    "finer": lambda t: [t.Spacingd("image", (0.7, 0.6, 1.1))],
    "crop first": lambda t: [
        t.SpatialCropd("image", roi_start=(3, 2, 1), roi_end=(25, 20, 11)),
        t.Spacingd("image", 1.7),
    ],
    "crop last": lambda t: [t.Spacingd("image", 1.7), t.Orientationd("image", "SLA"), t.CenterSpatialCropd("image", 9)],
    "pad": lambda t: [t.Spacingd("image", 1.7), t.Flipd("image", 1), t.DivisiblePadd("image", 8)],
    "zeros": lambda t: [t.Spacingd("image", 2.3, padding_mode="zeros", diagonal=True)],
    "nearest": lambda t: [t.Spacingd("image", 1.7, mode="nearest"), t.SpatialPadd("image", 20)],
    "area": lambda t: [t.Resized("image", (16, 16, 8))],
    "shrinking area": lambda t: [t.Resized("image", (16, 16, 40))],
    "trilinear": lambda t: [t.Resized("image", (13, 11, 7), mode="trilinear")],
    "twice": lambda t: [t.Spacingd("image", 1.3), t.Resized("image", (12, 12, 12), mode="trilinear")],
    "only moves": lambda t: [t.Rotate90d("image"), t.CenterSpatialCropd("image", 10)],
    "normalised": lambda t: [
        t.Spacingd("image", 1.7),
        t.NormalizeIntensityd("image"),
        t.Flipd("label", allow_missing_keys=True),
    ],
    "nested": lambda t: [t.Compose([t.Orientationd("image", "RAS"), t.Spacingd("image", 1.7)])],
}


def scan(oblique=False, shape=(30, 26, 13)):
    affine = np.diag([-1.0, -0.75, 2.0, 1.0])
    if oblique:
        affine[:3, :3] = (Rotation.from_rotvec([0.2, -0.1, 0.15]).as_matrix() @ affine[:3, :3]).astype("f")
    voxels = np.random.default_rng(0).random((1, *shape), np.float32)
    return MetaTensor(voxels, affine=affine, meta={"filename_or_obj": "scan.nii.gz"})


def logits(shape, classes=5, blur=1.5):
    noise = np.random.default_rng(1).normal(size=(classes, *shape))
    return torch.from_numpy(20 * ndimage.gaussian_filter(noise, (0, *[blur] * len(shape))).astype("f"))


def exported(t, steps, image, scores=logits, nearest=False, after=None):
    preprocessing = t.Compose(steps(t))
    sample = preprocessing({"image": image.clone()})
    sample["pred"] = MetaTensor(scores(sample["image"].shape[1:]))
    invert = t.Invertd("pred", preprocessing, "image", nearest_interp=nearest)
    after = after(t) if after else [t.AsDiscreted("pred", argmax=True)]
    return t.Compose([t.Activationsd("pred", softmax=True), invert, *after])(sample)["pred"]


def assert_same(found, expected):
    assert (type(found), found.dtype, found.shape) == (type(expected), expected.dtype, expected.shape)
    assert (found != expected).sum() == 0
    if isinstance(expected, MetaTensor):
        np.testing.assert_allclose(found.affine, expected.affine, atol=1e-6)


@pytest.mark.parametrize("oblique", [False, True])
@pytest.mark.parametrize("name", PREPROCESSING)
def test_an_argmax_after_an_inverse_gives_monais_labels(name, oblique, monkeypatch):
    monkeypatch.setattr(inverse_argmax, "_VALUES_AT_ONCE", 3000)  # Several blocks, as a real scan has.
    assert_same(*(exported(t, PREPROCESSING[name], scan(oblique)) for t in LIBRARIES))


@pytest.mark.parametrize("name", ["ct", "halves", "crop last", "area", "nearest"])
def test_ties_go_as_monais_do(name):
    def saturated(shape):
        return 1000.0 * (logits(shape) == logits(shape).amax(0))

    assert_same(*(exported(t, PREPROCESSING[name], scan(), saturated) for t in LIBRARIES))


@pytest.mark.parametrize(
    "case",
    [
        {"nearest": True},
        {"scores": lambda shape: logits(shape, 300, 0)},
        {"scores": lambda shape: logits(shape).double()},
        {"after": lambda t: [t.EnsureTyped("pred"), t.AsDiscreted("pred", argmax=True, to_onehot=5)]},
        {"after": lambda t: [t.AsDiscreted("pred", argmax=True, dtype=torch.uint8)]},
        {"after": lambda t: [t.AsDiscreted("pred", threshold=0.4)]},
        {"after": lambda t: [t.Lambdad("pred", lambda x: x.flip(0)), t.AsDiscreted("pred", argmax=True)]},
    ],
)
def test_other_scores_and_later_steps(case):
    assert_same(*(exported(t, PREPROCESSING["ct"], scan(), **case) for t in LIBRARIES))


def test_scores_with_nan_give_what_the_steps_give_apart():
    def broken(shape):
        return logits(shape).where(logits(shape) < 3, torch.nan)

    apart = exported(ours, PREPROCESSING["ct"], scan(), broken, after=lambda t: [])
    assert apart.isnan().any()
    assert_same(exported(ours, PREPROCESSING["ct"], scan(), broken), apart.argmax(0, keepdim=True).float())


@pytest.mark.parametrize("shape", [(30, 26, 1), (1, 1, 1), (30, 26)])
def test_thin_scans(shape):
    assert_same(*(exported(t, lambda t: [t.Spacingd("image", 1.7)], scan(shape=shape)) for t in LIBRARIES))


def test_the_classes_are_never_resampled(monkeypatch):
    channels, run = [], resolve.run_step
    monkeypatch.setattr(resolve, "run_step", lambda voxels, step: channels.append(voxels.shape[0]) or run(voxels, step))
    exported(ours, PREPROCESSING["ct"], scan())
    assert channels == [1]


def test_the_array_forms_fuse_too():
    results = []
    for t in LIBRARIES:
        preprocessing = t.Compose([t.Orientation("RAS"), t.Spacing(1.7)])
        image = preprocessing(scan())
        scores = MetaTensor(logits(image.shape[1:])).copy_meta_from(image)
        steps = [t.Activations(softmax=True), t.Invert(preprocessing, nearest_interp=False), t.AsDiscrete(argmax=True)]
        results.append(t.Compose(steps)(scores))
    assert_same(*results)


@pytest.mark.parametrize("wrap", [np.asarray, torch.as_tensor, MetaTensor])
@pytest.mark.parametrize("shape", [(40, 40, 21), (200, 170), (3, 3, 3)])
def test_as_discrete_alone(shape, wrap):
    scores = logits(shape).round()
    labels = scores.argmax(0, keepdim=True)
    calls = [
        (scores, {"argmax": True}),
        (scores.transpose(1, -1), {"argmax": True, "to_onehot": 6}),
        (scores, {"argmax": True, "keepdim": False}),
        (labels, {"to_onehot": 7}),
        (labels.float() + 0.5, {"to_onehot": 5}),
        (labels.byte(), {"to_onehot": 5, "dtype": torch.bool}),
    ]
    for values, options in calls:
        assert_same(*(t.AsDiscrete(**options)(wrap(values)) for t in LIBRARIES))


@pytest.mark.parametrize("seed", range(36))
def test_the_largest_components_are_monais(seed):
    pytest.importorskip("skimage")
    random = np.random.default_rng(seed)
    shape, is_onehot = [(14, 12, 9), (25, 20)][seed % 2], seed % 3 == 0
    labels = torch.from_numpy(random.choice([0, 1, 2, 4], (1, *shape), p=[0.8, 0.1, 0.05, 0.05]))
    values = (labels == torch.arange(5).reshape(-1, *[1] * len(shape))) if is_onehot else labels * [1, -1.5][seed == 7]
    options = {
        "applied_labels": [None, 1, [2, 3, 4]][seed // 3 % 3],
        "independent": seed // 9 % 2 == 0,
        "connectivity": [None, 1, 2][random.integers(3)],
        "num_components": int(random.integers(1, 4)),
    }
    given = MetaTensor(values.float() if seed % 4 else values.to(torch.uint8))
    before = given.clone()
    found = ours.KeepLargestConnectedComponentd("a", **options)({"a": given})["a"]
    assert torch.equal(given, before)
    assert_same(found, monai.transforms.KeepLargestConnectedComponentd("a", **options)({"a": before})["a"])


@pytest.mark.parametrize(
    "options", [{}, {"output_dtype": np.uint8}, {"output_ext": ".nii"}, {"resample": True}, {"squeeze_end_dims": False}]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_saved_file_has_monais_bytes(tmp_path, options, channels):
    image = MetaTensor(torch.cat([scan(True) * 9] * channels).as_tensor()).copy_meta_from(scan(True))
    contents = []
    for t in LIBRARIES:
        t.SaveImaged("a", output_dir=tmp_path / t.__name__, separate_folder=False, print_log=False, **options)(
            {"a": image}
        )
        (file,) = (tmp_path / t.__name__).iterdir()
        contents.append(gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes())
    assert nibabel.load(file).shape[:3] == image.shape[1:]
    assert contents[0] == contents[1]
