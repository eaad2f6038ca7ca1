"""The benchmark on other people's bundles: that it builds them, and that its check of the batches can fail."""

import json

import pytest
import torch
from monai.data import MetaTensor

from benchmarks.outside import bundles, comparing, generated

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
