"""A bundle in the manner of MONAI's model zoo becomes a model folder, and none of it runs."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from monai_ext.errors import InputError
from monai_ext.segmentation import pack_bundle, predict
from tests.segmentation.cases import CLASSES, CONFIG, NETWORK, voxels_of

LINEAR = {"nearest_interp": False}
INFERENCE = {
    "imports": ["$import pathlib", "$pathlib.Path('ran').touch()"],
    "device": "$torch.device('cuda:0' if torch.cuda.is_available() else 'cpu')",
    "image_key": "ct",
    "sizes": {"window": "$(12, 12, 12)"},
    "network_def": {"_target_": "monai.networks.nets.UNet", **NETWORK},
    "network": "$@network_def.to(@device)",
    "loading": [{"_target_": "LoadImaged", "keys": "@image_key"}, {"_target_": "EnsureChannelFirstD", "keys": "ct"}],
    "preprocessing": {
        "_target_": "Compose",
        "transforms": [
            {"_target_": "Compose", "transforms": "@loading"},
            {"_target_": "Orientationd", "keys": ["@image_key"], "axcodes": "RAS"},
            {"_target_": "Spacingd", "keys": ["mask", "ct"], "pixdim": [1.5] * 3, "mode": ["nearest", "bilinear"]},
            {"_target_": "Flipd", "keys": "mask"},
            {"_target_": "Flipd", "keys": "ct", "_disabled_": True},
            {"_target_": "EnsureTyped", "keys": "ct", "device": "@device"},
        ],
    },
    "inferer": CONFIG["inferer"] | {"roi_size": "@sizes#window", "device": "@device"},
    "postprocessing": {
        "_target_": "Compose",
        "transforms": [
            {"_target_": "Activationsd", "keys": "pred", "softmax": True},
            {"_target_": "Invertd", "keys": "pred", "transform": "@preprocessing", "orig_keys": "ct"} | LINEAR,
            {"_target_": "AsDiscreted", "keys": "pred", "argmax": True},
            {"_target_": "SaveImaged", "keys": "pred", "output_dir": "$@bundle_root + '/eval'"},
        ],
    },
}


@pytest.fixture
def bundle(network, cohort):
    def write(change=lambda config: None, named=True):
        change(config := copy.deepcopy(INFERENCE))
        for part in ("configs", "models"):
            Path("bundle", part).mkdir(parents=True)
        Path("bundle/configs/inference.yaml").write_text(yaml.safe_dump(config))
        outputs = {"pred": {"channel_def": dict(enumerate(CLASSES))} if named else {}}
        Path("bundle/configs/metadata.json").write_text(json.dumps({"network_data_format": {"outputs": outputs}}))
        torch.save({"model": network.state_dict()}, "bundle/models/model.pt")
        return "bundle"

    return write


def test_a_bundle_predicts_as_its_config_would(bundle, segmenter, run):
    status, _, complaints = run("pack", bundle(), "--out", "model")
    assert (status, complaints, Path("ran").exists()) == (0, "", False)
    assert yaml.safe_load(Path("model/config.yaml").read_text())["classes"] == CLASSES
    masks = [
        predict(model, "data/images", f"out{n}").out / "case0.nii.gz" for n, model in enumerate(("model", segmenter))
    ]
    assert np.array_equal(*map(voxels_of, masks))


def test_classes_without_names_are_numbered(bundle, run):
    status, _, complaints = run("pack", bundle(named=False), "--out", "model")
    assert (status, complaints.count("warning: "), "classes are numbered" in complaints) == (0, 1, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda c: c["network_def"].update(channels="$open('ran', 'w')"),
            r"network_def\.channels is .* does not evaluate",
        ),
        (lambda c: c["network_def"].update(_target_="scripts.Net"), "scripts.Net is code from outside.* pass --trust"),
        (lambda c: c.update(image_key="@image_key"), "have no end"),
        (lambda c: c.update(loading=["@preprocessing"]), "have no end"),
        (lambda c: c.update(sizes={}), "it has no sizes#window"),
        (
            lambda c: c["loading"].append({"_target_": "CropForegroundd", "keys": "ct", "source_key": "mask"}),
            "needs 'mask'",
        ),
        (
            lambda c: c.update(postprocessing=[{"_target_": "Activationsd", "keys": "pred", "sigmoid": True}]),
            "its classes may overlap",
        ),
    ],
)
def test_what_cannot_be_carried_over_is_refused(bundle, change, message):
    with pytest.raises(InputError, match=rf"inference\.yaml: .*{message}"):
        pack_bundle(bundle(change), "model")
    assert not Path("ran").exists()
    assert not Path("model").exists()


def test_a_wrapped_nnunet_is_sent_to_its_folder(bundle):
    wrapper = "$monai.apps.nnunet.nnunet_bundle.get_nnunet_monai_predictor(**@settings)"
    with pytest.raises(
        InputError, match=r"inference\.yaml: this bundle wraps nnU-Net; pack the nnU-Net results folder"
    ):
        pack_bundle(bundle(lambda config: config.update(network_def=wrapper)), "model", trust=True)


def test_pack_says_what_it_needs(cohort, run):
    assert "needs --config and --weights, or the folder of a bundle" in run("pack", "--out", "model")[2]
    assert "data is not a bundle's folder" in run("pack", "data", "--out", "model")[2]
