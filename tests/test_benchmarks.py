"""That the benchmarks build what they say, and that their checks and figures are right."""

import json
import sys

import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from scipy import stats

from benchmarks.outside import bundles, comparing, generated
from benchmarks.segmenters import many_cts, runs, sarcoma, scores
from monai_ext.io import read_scan

IMAGE = torch.tensor([0.0, 0.25, 0.5, 1.0])


@pytest.mark.parametrize(
    ("key", "value", "fault"),
    [
        ("image", MetaTensor(IMAGE * 1.0001), None),
        ("image", MetaTensor(IMAGE * 1.01), "image's values"),
        ("image", MetaTensor(IMAGE + 1e-6), "image's zeros"),
        ("image", MetaTensor(IMAGE, affine=2 * torch.eye(4)), "image's affine"),
        ("image", MetaTensor(IMAGE.double()), "image's type or shape"),
        ("label", torch.tensor([0, 2001]), "label's values"),
    ],
)
def test_what_counts_as_a_difference(key, value, fault):
    expected = {"image": MetaTensor(IMAGE), "label": torch.tensor([0, 2000])}
    assert list(comparing.differences([expected], [expected | {key: value}])) == ([fault] if fault else [])


def test_a_bundle_is_compared_and_profiled(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(comparing, "MOST", 6)
    monkeypatch.setitem(generated.KINDS, "spheres", generated.KINDS["spheres"]._replace(shape=(20, 20, 20)))
    keys, shape = ["image", "label"], {"spatial_shape": [8, 8, 8], "num_channels": 3}
    steps = [
        {"_target_": "LoadImaged", "keys": keys, "ensure_channel_first": True},
        {"_target_": "RandRotated", "keys": keys, "range_x": 0.5, "prob": 1},
    ]
    dataset = {"_target_": "CacheDataset", "data": "$1 / 0", "transform": {"_target_": "Compose", "transforms": steps}}
    configs = {
        "train": {"train": {"dataset": dataset, "dataloader": {"_target_": "DataLoader", "batch_size": 2}}},
        "metadata": {"task": "", "network_data_format": {"inputs": {"image": shape}, "outputs": {"pred": shape}}},
    }
    (folder := tmp_path / "turning" / "configs").mkdir(parents=True)
    for name, content in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    bundles.run(tmp_path, [], rounds=1, profiled=True)
    printed = capsys.readouterr().out
    assert "| 0 of 6 (differing: label's" in printed
    assert "with MONAI's default modes 6 of 6 |" in printed
    assert "| RandRotated |" in printed


def test_the_paired_interval_is_scipys_and_counts_a_group_once():
    ours, theirs = np.random.default_rng(0).normal(0.9, 0.03, (2, 40))
    expected = stats.bootstrap([ours - theirs], np.mean, method="percentile", random_state=0).confidence_interval
    text = scores.paired_difference(ours, theirs, range(40))
    mean, low, high = (float(word.strip("()")) for word in text.split() if word != "to")
    assert [mean, low, high] == pytest.approx([np.mean(ours - theirs), *expected], abs=6e-4)
    assert scores.paired_difference(ours.repeat(2), theirs.repeat(2), np.arange(40).repeat(2)) == text


def test_a_missing_file_moves_no_other_patient_between_the_splits(tmp_path):
    for number in range(1, 8):
        (tmp_path / f"STS_{number}").mkdir()
        for name in ["PET_image", "PET_mask", *["CT_image"] * (number not in (2, 4))]:
            (tmp_path / f"STS_{number}" / f"{name}.nii.gz").touch()
    train, test = sarcoma.split(tmp_path, sarcoma.TASKS["petct"])
    assert (list(train), list(test)) == (["STS_3", "STS_5", "STS_6"], ["STS_1", "STS_7"])


def test_the_many_cts_differ_and_each_lies_on_its_mask(tmp_path, monkeypatch):
    monkeypatch.setattr(many_cts, "SLICES", 5)
    label = np.random.default_rng(0).integers(3, size=(6, 4, 2), dtype=np.uint8)
    ct = {key: tmp_path / f"{key}.nii" for key in ("image", "label")}
    for key, voxels in (("image", 100 * label.astype(np.int16)), ("label", label)):
        nibabel.Nifti1Image(voxels, np.diag([-1, -1, 2, 1])).to_filename(ct[key])
    rows = runs.read_table(many_cts.write_cohort(ct, 3, tmp_path))
    images, masks = (np.stack([read_scan(tmp_path / row[key]).numpy()[0] for row in rows]) for key in ct)
    np.testing.assert_array_equal(masks[1], label[..., [1, 0, 1, 0, 1]])
    np.testing.assert_array_equal(np.round(images / 100), masks)
    assert len(np.unique(images, axis=0)) == 3


def test_only_a_command_that_succeeded_is_not_repeated(tmp_path):
    record, failing = tmp_path / "train.json", [sys.executable, "-c", "raise SystemExit('no scans')"]
    with pytest.raises(RuntimeError, match="no scans"):
        runs.once(failing, record)
    figures = runs.once([sys.executable, "-c", ""], record)
    assert runs.once(failing, record) == figures


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_that_forks_share_counts_once(tmp_path):
    program = "import os, time; held = b'x' * 100_000_000; os.fork(); os.fork(); time.sleep(1)"
    assert 0.1 < runs.measured([sys.executable, "-c", program], tmp_path / "log")["peak"] < 0.15
