"""Whole chains against MONAI's, since later steps turn a last bit into another crop or another mean."""

import copy
import re
from pathlib import Path

import monai.transforms
import numpy as np
import pytest
import torch

import monai_ext.transforms as t
from tests.transforms.cases import MODES, each, noisy_sample, quiet
from tests.transforms.chains import KEYS, assert_is_monais, build, random_chain, random_sample

pytestmark = quiet
SCANS = Path(__file__).parents[3] / "shared" / "data" / "nifti"


def assert_same_result(chain, sample, seed=0):
    results = each(build(t, chain, seed)(sample))
    for found, expected in zip(results, each(build(monai.transforms, chain, seed)(sample)), strict=True):
        assert_is_monais(found["image"], expected["image"])
        assert torch.equal(found["label"], expected["label"])


@pytest.mark.parametrize("seed", range(200))
def test_a_random_chain_is_monais(seed):
    random, rank = np.random.default_rng(seed), 3 if seed % 4 else 2
    sample = random_sample(random, rank, oblique=seed % 3 == 0)
    before = copy.deepcopy(sample)
    assert_same_result(random_chain(random, rank), sample, seed)
    assert all(torch.equal(sample[key], before[key]) for key in KEYS)


@pytest.mark.parametrize("seed", range(25))
def test_fused_steps_give_the_bits_of_separate_ones(seed):
    random = np.random.default_rng(seed)
    sample, chain = random_sample(random, 3), random_chain(random, 3)
    # These mix along the axes in the order of memory, which a fused flip leaves as it was.
    chain = [step for step in chain if not re.search("Spacing|Resized|Zoom|Distortion|Resolution", step[0])]
    fused, separate = build(t, chain, seed), build(t, chain, seed)
    results = [sample]
    for step in separate.transforms:
        results = [patch for result in results for patch in each(step(result))]
    for found, expected in zip(each(fused(sample)), results, strict=True):
        for key in KEYS:
            assert torch.equal(found[key], expected[key])
            assert torch.equal(found[key].affine, expected[key].affine)
            assert len(found[key].applied_operations) == len(expected[key].applied_operations)


@pytest.mark.skipif(not SCANS.exists(), reason="needs real scans")
@pytest.mark.parametrize(
    ("image", "label", "pixdim", "then"),
    [
        ("mr/ms_flair", "mr/ms_flair_lesion_mask", 1.5, ("NormalizeIntensityd", {"keys": "image", "nonzero": True})),
        ("mr/ms_flair", "mr/ms_flair_lesion_mask", 1.5, ("CropForegroundd", {"keys": KEYS, "source_key": "image"})),
        (
            "ct/abdomen_ct_sm",
            "ct/abdomen_ct_sm_seg",
            (1.5, 1.5, 2),
            ("RandCropByPosNegLabeld", {"keys": KEYS, "label_key": "label", "spatial_size": 32, "num_samples": 8}),
        ),
    ],
)
def test_real_scans_whose_ties_and_zeros_decide_the_next_step(image, label, pixdim, then):
    files = {"image": SCANS / f"{image}.nii.gz", "label": SCANS / f"{label}.nii.gz"}
    sample = t.LoadImaged(KEYS, ensure_channel_first=True)(files)
    spacing = ("Spacingd", {"keys": KEYS, "pixdim": pixdim, "mode": MODES})
    assert_same_result([spacing], sample)
    assert_same_result([spacing, then], sample)


@pytest.mark.parametrize(
    "deformation",
    [
        lambda: t.GridDistortiond(KEYS, 3, [(1.3, 0.7, 1.2, 1)] * 3, mode=MODES),
        lambda: t.RandGridDistortiond(KEYS, 3, 1, 0.3, mode=MODES).set_random_state(0),
        lambda: t.Rand3DElasticd(KEYS, (2, 3), (20, 30), prob=1, mode=MODES).set_random_state(0),
    ],
)
def test_a_deformation_after_a_pending_step_applies(deformation):
    rotate = t.Rotated(KEYS, (0.2, 0, 0.3), mode=MODES)
    found, rotated = deformation()(rotate(noisy_sample(3), lazy=True)), rotate(noisy_sample(3))
    np.testing.assert_allclose(found["image"], deformation()(rotated)["image"], atol=1e-4)
    assert (found["image"] - rotated["image"]).abs().max() > 0.1


def test_overlapping_patches_are_normalised_each_alone():
    sample = random_sample(np.random.default_rng(0), 3)

    def run(library):
        steps = [
            library.RandSpatialCropSamplesd(KEYS, (12, 12, 12), 4),
            library.NormalizeIntensityd("image", nonzero=True),
        ]
        patches = library.Compose(steps).set_random_state(0)(copy.deepcopy(sample))
        return [float(patch["image"][patch["image"] != 0].std(correction=0)) for patch in patches]

    assert run(t) == pytest.approx([1] * 4)
    assert run(monai.transforms) != pytest.approx([1] * 4, abs=0.01)
