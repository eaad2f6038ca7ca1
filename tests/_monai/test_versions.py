"""A model's config means the same under every MONAI, and the stated floors are the ones that are tested."""

import re
from pathlib import Path

import pytest
import torch
from packaging.version import Version

from monai_ext import transforms
from monai_ext.models.pipeline import Pipeline
from tests.transforms.cases import assert_affine_is_true, ramp, scan
from tests.versions import IS_NEW

ROOT = Path(__file__).parents[2]


def preprocessed(image, **step):
    return Pipeline("preprocessing", [{"keys": "image", **step}], trust=False)(image, "a scan")[0]


def test_a_models_foreground_crop_keeps_its_whole_margin():
    cropped = preprocessed(scan(torch.ones(1, 4, 4, 4)), _target_="CropForegroundd", source_key="image", margin=2)
    assert cropped.shape == (1, 8, 8, 8)


def test_a_models_aligned_corners_lie_where_the_affine_says():
    source = ramp((12, 11, 10))
    assert_affine_is_true(preprocessed(source, _target_="Spacingd", pixdim=0.7, align_corners=True), source)


@pytest.mark.skipif(not transforms.Spacingd._stretches or IS_NEW, reason="this MONAI does not stretch")
def test_an_older_monais_stretch_is_kept_with_a_warning():
    with pytest.warns(UserWarning, match="Spacingd with align_corners=True stretches"):
        transforms.Spacingd("image", 0.7, align_corners=True)({"image": ramp((12, 11, 10))})


def test_the_oldest_set_is_the_floors():
    floors = dict(re.findall(r'"([\w-]+)>=([\d.]+)', (ROOT / "setup.py").read_text()))
    oldest = dict(re.findall(r"(?m)^([\w-]+)==(.+)", (ROOT / ".ci/monai-1.4.txt").read_text()))
    assert {name: Version(floors[name]) for name in oldest} == {name: Version(pin) for name, pin in oldest.items()}
    assert floors.keys() - oldest.keys() == {
        "torch",
        "openvino",
        "openvino-telemetry",
        *("batchgeneratorsv2", "torchio", "myst-parser", "Sphinx"),
    }
