"""Under trust, a bundle's own code goes into its model folder, and runs from there."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import monai_ext
from monai_ext.errors import InputError
from monai_ext.registry import stored_code
from monai_ext.segmentation import pack_bundle, predict
from tests.segmentation import test_bundle_masks
from tests.segmentation.cases import NETWORK, voxels_of, write_cohort
from tests.segmentation.test_bundle_masks import (
    ARGMAX,
    CARRIED,
    HALF,
    PAIR,
    SIGMOID,
    SPACING,
    assert_same_masks,
    invert,
    loading,
    step,
)

pytestmark = pytest.mark.filterwarnings("ignore")
bundle = test_bundle_masks.bundle

SCRIPTS = {
    "net.py": """
import monai
from .parts import offset

class Net(monai.networks.nets.UNet):
    def forward(self, images):
        import scripts.parts.scale
        return super().forward(images * scripts.parts.scale.FACTOR + offset.AMOUNT)
""",
    "parts/__init__.py": "",
    "parts/offset.py": "AMOUNT = 0.25",
    "parts/scale.py": "FACTOR = 0.75",
    "steps.py": """
import numpy, torch
from monai.transforms import InvertibleTransform, MapTransform

class Stack:
    def __init__(self, sources, target):
        self.sources, self.target = sources, target
    def __call__(self, data):
        return {**data, self.target: numpy.concatenate([data[key] * 0.5 for key in self.sources])}

class Darker:
    def __call__(self, data):
        return {**data, "image": data["image"] - 0.5}

class Mirror(MapTransform, InvertibleTransform):
    def __call__(self, data):
        return {**data, "image": data["image"].flip(1)}
    inverse = __call__

class Last(MapTransform):
    def __call__(self, data):
        return {**data, "pred": (data["pred"] * torch.arange(4).view(4, 1, 1, 1)).amax(0, keepdim=True)}
""",
    "prepare.py": "PATIENTS = ['/ward/doe']",
}
OWN_NETWORK = {"network": {"_target_": "scripts.net.Net", **NETWORK}}
CASES = {
    "network": OWN_NETWORK,
    "no keys": {"before": [*loading(), {"_target_": "scripts.steps.Darker"}, SPACING]},
    "inverse": {"before": [*loading(), step("scripts.steps.Mirror"), SPACING]},
    "functions": {
        "imports": ["$import scripts.parts.scale as scale"],
        "most": 2.5,
        "before": [*loading(), step("Lambdad", func="$lambda x: (x * scale.FACTOR).clip(0, @most)", track_meta=False)],
        "after": [step("Activationsd", "pred", other="$torch.tanh"), invert(), ARGMAX],
    },
    "joined and merged": {
        "before": [
            *loading(PAIR),
            SPACING | {"keys": PAIR},
            {"_target_": "scripts.steps.Stack", "sources": PAIR, "target": "image"},
            step("EnsureTyped"),
        ],
        "after": [invert(key="ct"), SIGMOID, HALF, step("scripts.steps.Last", "pred")],
        "sizes": {"in_channels": 2},
    },
}


@pytest.fixture
def with_scripts(bundle):
    def write(**changes):
        config = bundle(**changes)
        for name, source in SCRIPTS.items():
            Path("bundle/scripts", name).parent.mkdir(exist_ok=True)
            Path("bundle/scripts", name).write_text(source)
        outputs = {"pred": {"channel_def": dict(enumerate(["background", "a", "b", "c"]))}}
        Path("bundle/configs/metadata.json").write_text(json.dumps({"network_data_format": {"outputs": outputs}}))
        return config

    yield write
    forget("scripts")


def forget(start):
    for name in [name for name in sys.modules if name.startswith(start)]:
        del sys.modules[name]


@pytest.mark.parametrize("case", CASES)
def test_the_masks_are_monais(with_scripts, monkeypatch, case):
    config = with_scripts(**CASES[case])
    with pytest.raises(InputError, match="--trust"):
        pack_bundle("bundle", "model")
    model = pack_bundle("bundle", "model", trust=True)
    assert "scripts" not in sys.modules
    monkeypatch.syspath_prepend("bundle")
    assert_same_masks(config, model, trust=True)


def test_each_model_runs_its_own_scripts_wherever_it_is(with_scripts, monkeypatch):
    config = with_scripts(**OWN_NETWORK)
    pack_bundle("bundle", "first", trust=True)
    Path("bundle/scripts/parts/scale.py").write_text("FACTOR = -1")
    pack_bundle("bundle", "second", trust=True)
    shutil.move("bundle/scripts", "elsewhere")
    monkeypatch.setattr(stored_code, "_packages", {})
    forget("bundle_")

    with pytest.raises(InputError, match="--trust"):
        predict("first", "a.nii.gz", "untrusted")
    assert not any(name.startswith("bundle_") for name in sys.modules)
    other = voxels_of(predict("second", "a.nii.gz", "other", trust=True).out / "a.nii.gz")
    Path("elsewhere/parts/scale.py").write_text(SCRIPTS["parts/scale.py"])
    shutil.move("elsewhere", "bundle/scripts")
    monkeypatch.syspath_prepend("bundle")
    assert_same_masks(config, "first", trust=True)
    assert (other != voxels_of("ours/a.nii.gz")).any()


def test_the_archive_holds_what_the_model_imports_and_is_checked(with_scripts):
    with_scripts(**OWN_NETWORK)
    archive = pack_bundle("bundle", "model", trust=True) / "code.zip"
    with zipfile.ZipFile(archive, "a") as files:
        assert {*files.namelist()} == {f"scripts/{name}" for name in SCRIPTS.keys() - {"steps.py", "prepare.py"}}
        files.writestr("scripts/__init__.py", "")
    for change, message in [
        (dict, "is not the code"),
        (lambda: archive.write_text("?"), "is damaged"),
        (archive.unlink, "is missing"),
    ]:
        change()
        with pytest.raises(InputError, match=rf"code\.zip {message}"):
            predict("model", "a.nii.gz", "ours", trust=True)


def test_a_fine_tuned_model_keeps_the_code(with_scripts):
    """It had three regions, and gets four classes."""
    with_scripts(**CARRIED["regions"], network=OWN_NETWORK["network"] | {"out_channels": 3})
    model = pack_bundle("bundle", "model", trust=True)
    training = {"epochs": 1, "steps_per_epoch": 1, "patch_size": [8, 8, 8]}
    monai_ext.train(write_cohort(Path("data"), 2), "tuned", weights=model, trust=True, config={"training": training})
    assert Path("tuned/code.zip").read_bytes() == (model / "code.zip").read_bytes()
