"""A packed classifier gives the probabilities that MONAI's own run of its bundle does, or the bundle is refused."""

import csv
import json
from pathlib import Path

import monai
import nibabel
import numpy as np
import pytest
import torch
import yaml

import monai_ext
from monai_ext.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")

SOFTMAX, SIGMOID = ({"_target_": "Activationsd", "keys": "pred", name: True} for name in ("softmax", "sigmoid"))


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(after, dims=3, outputs=3):
        voxels = np.random.default_rng(0).random((11, 13, 9)[:dims], np.float32)
        nibabel.Nifti1Image(voxels, np.eye(4)).to_filename("scan.nii.gz")
        sizes = {"in_shape": [1, *[8] * dims], "classes": outputs, "channels": [2, 4], "strides": [2]}
        before = [
            {"_target_": "LoadImaged", "keys": "@image", "ensure_channel_first": True},
            {"_target_": "Resized", "keys": "@image", "spatial_size": f"$[8] * {dims}"},
        ]
        dataset = {"_target_": "Dataset", "data": [{"image": "scan.nii.gz"}]}
        config = {
            "image": "$monai.utils.CommonKeys.IMAGE",
            "net": {"_target_": "monai.networks.nets.Classifier", **sizes},
            "evaluator": {
                "_target_": "SupervisedEvaluator",
                "device": "cpu",
                "network": "@net",
                "val_data_loader": {
                    "_target_": "DataLoader",
                    "dataset": dataset | {"transform": {"_target_": "Compose", "transforms": before}},
                },
                "postprocessing": {"_target_": "Compose", "transforms": after},
                "val_handlers": [
                    {
                        "_target_": "CheckpointLoader",
                        "load_path": str(tmp_path / "bundle/models/a.pt"),
                        "load_dict": {"model": "@net"},
                    }
                ],
            },
        }
        names = dict(enumerate(["mild", "moderate", "severe"][-outputs:]))
        formats = {"inputs": {"image": {"spatial_shape": [8] * dims}}, "outputs": {"pred": {"channel_def": names}}}
        for part in ("configs", "models"):
            Path("bundle", part).mkdir(parents=True)
        Path("bundle/configs/inference.json").write_text(json.dumps(config))
        Path("bundle/configs/metadata.json").write_text(json.dumps({"network_data_format": formats}))
        torch.manual_seed(0)
        torch.save(monai.networks.nets.Classifier(**sizes).state_dict(), "bundle/models/a.pt")
        return config

    return write


@pytest.mark.parametrize(("after", "dims", "outputs"), [([SOFTMAX], 3, 3), ([SOFTMAX], 2, 3), ([SIGMOID], 3, 1)])
def test_the_probabilities_are_monais(bundle, after, dims, outputs):
    evaluator = monai.bundle.ConfigParser(bundle(after, dims, outputs)).get_parsed_content("evaluator")
    evaluator.run()
    monai_ext.predict(monai_ext.pack_bundle("bundle", "model"), "scan.nii.gz", "ours.csv")
    header, row = csv.reader(Path("ours.csv").read_text().splitlines())
    last = header.index("p_severe") + 1
    np.testing.assert_allclose(
        np.array(row[last - outputs : last], float), evaluator.state.output[0]["pred"], atol=1e-6
    )


def test_a_threshold_on_the_logit_is_kept_as_a_probability(bundle):
    bundle([{"_target_": "AsDiscreted", "keys": "pred", "threshold": 1.0}], outputs=1)
    config = yaml.safe_load((monai_ext.pack_bundle("bundle", "model") / "config.yaml").read_text())
    assert config["threshold"] == pytest.approx(torch.tensor(1.0).sigmoid().item())


@pytest.mark.parametrize(
    ("after", "outputs", "message"),
    [
        ([SIGMOID], 3, "a sigmoid for each class"),
        ([], 1, "may be a measurement"),
        ([SOFTMAX, SOFTMAX], 3, "Activationsd has softmax"),
        ([{"_target_": "ShiftIntensityd", "keys": "pred", "offset": 1}], 3, "ShiftIntensityd in postprocessing"),
    ],
)
def test_other_results_are_refused(bundle, after, outputs, message):
    bundle(after, outputs=outputs)
    with pytest.raises(InputError, match=rf"inference\.json: .*{message}"):
        monai_ext.pack_bundle("bundle", "model")
