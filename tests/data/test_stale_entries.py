"""What a user's own steps depend on, beside the files that an item names."""

import dataclasses
import json
import pickle
import random
import time
import types
from pathlib import Path

import monai.transforms
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from numpy.random import default_rng, rand
from torch import randn

import monai_ext.transforms as t
from monai_ext.data import CacheDataset, Dataset, PersistentDataset

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ITEMS = [{"image": np.full((1, 2, 2), n, np.float32)} for n in (1, 2)]
FACTOR = 1


@dataclasses.dataclass(slots=True)
class Options:
    factor: int = 1


class Scaled(monai.transforms.Transform):
    gain = 1

    def __init__(self):
        self.calls, self.memo, self.factor, self.options = 0, {}, 1, Options()
        self.nested, self.array, self.tensor = types.SimpleNamespace(factors=[{"a": 1}]), np.ones(1), torch.ones(1)
        self.atlas = np.ones(2**16)

    def __call__(self, data):
        self.calls, self.factor = self.calls + 1, float(self.factor)
        self.memo[self.calls] = None
        factors = [self.factor, self.gain, FACTOR, self.options.factor, self.nested.factors[0]["a"]]
        return {"image": data["image"] * np.prod([*factors, self.array[0], self.tensor.item(), self.atlas[-1]])}


def values(dataset):
    return [sample["image"].flatten()[0].item() for sample in dataset]


@pytest.mark.parametrize(
    "change",
    [
        lambda step, patch: setattr(step, "factor", 3),
        lambda step, patch: setattr(step, "gain", 3),
        lambda step, patch: patch.setattr(Scaled, "gain", 3),
        lambda step, patch: patch.setitem(globals(), "FACTOR", 3),
        lambda step, patch: setattr(step.options, "factor", 3),
        lambda step, patch: step.nested.factors[0].update(a=3),
        lambda step, patch: step.array.fill(3),
        lambda step, patch: step.tensor.fill_(3),
        lambda step, patch: (step.atlas.fill(3), time.sleep(0.1)),
    ],
)
def test_a_setting_that_changes_later_gives_the_new_sample(tmp_path, monkeypatch, change):
    dataset = PersistentDataset(ITEMS, [step := Scaled()], tmp_path)
    assert values(dataset) == values(dataset) == [1, 2]
    change(step, monkeypatch)
    assert values(dataset) == values(dataset) == [3, 6]
    assert step.calls == 4


def test_a_setting_inside_one_of_monais_steps_and_a_pickled_dataset(tmp_path):
    dataset = PersistentDataset(ITEMS, [step := t.ScaleIntensityRanged("image", 0, 1, 0, 1)], tmp_path)
    assert values(dataset) == values(pickle.loads(pickle.dumps(dataset))) == [1, 2]
    assert len(list(tmp_path.iterdir())) == 2
    step.scaler.a_max = 2
    assert values(dataset) == [0.5, 1]


class FromFiles(monai.transforms.Transform):
    def __init__(self, read):
        self.read, self.calls = read, 0

    def __call__(self, data):
        self.calls += 1
        return {"image": torch.full((1, 2, 2), float(self.read(Path(data["scan"]))))}


def sidecar(scan):
    try:
        return json.loads(scan.with_suffix(".json").read_text())
    except FileNotFoundError:
        return 0


def siblings(scan):
    return sum(int(file.read_text()) for file in scan.parent.glob("*.json"))


@pytest.mark.parametrize("read", [sidecar, siblings])
def test_a_file_that_a_step_opens_is_watched(tmp_path, read):
    (scan := tmp_path / "a.nii").touch()
    dataset = PersistentDataset([{"scan": str(scan)}], [step := FromFiles(read)], tmp_path / "cache")
    for value in (0, 5, 10, 0):
        scan.with_suffix(".json").write_text(str(value)) if value else scan.with_suffix(".json").unlink(True)
        assert values(dataset) == values(dataset) == [value]
    assert step.calls == 4


@pytest.mark.parametrize("holds_folder", [False, True])
def test_a_path_that_a_step_hands_to_compiled_code_is_watched(tmp_path, holds_folder):
    (folder := tmp_path / "atlases").mkdir()
    held = (folder, "a.mha") if holds_folder else (str(folder / "a.mha"),)
    calls = []
    for value, is_new in ((1, True), (1, False), (2, True)):
        if is_new:
            time.sleep(0.02)  # Past the file system's tick.
            sitk.WriteImage(sitk.Image(2, 2, sitk.sitkUInt8) + value, folder / "a.mha")
        step = FromFiles(lambda _: sitk.ReadImage(Path(*held))[0, 0])
        assert values(PersistentDataset([{"scan": "none"}], [step], tmp_path / "cache")) == [value]
        calls.append(step.calls)
    assert calls == [1, 0, 1]
    assert len(list((tmp_path / "cache").iterdir())) == 1


def noise_from(generator):
    return lambda image: image + generator.random()


def noise_after_import(image):
    from random import gauss

    return image + gauss(0, 1)


@pytest.mark.parametrize("kind", ["memory", "disk"])
@pytest.mark.parametrize(
    "noise",
    [
        lambda image: image + np.random.rand(),
        lambda image: image + random.random(),
        lambda image: torch.randn_like(torch.as_tensor(image)),
        lambda image: image + rand(),
        lambda image: image + randn(1).item(),
        lambda image: image + default_rng().random(),
        noise_from(np.random.default_rng(0)),
        noise_after_import,
        t.RandGaussianNoise(1),
    ],
)
def test_a_step_that_draws_runs_on_every_read(tmp_path, kind, noise):
    def make():
        if kind == "disk":
            return PersistentDataset(ITEMS, [before, step], tmp_path)
        return CacheDataset(ITEMS, [before, step], progress=False)

    before, step = Scaled(), t.Lambdad("image", noise)
    with pytest.warns(UserWarning, match="Lambdad uses .* run on every read"):
        dataset = make()
    assert values(dataset) != values(dataset)
    assert before.calls == 2
    step.is_cacheable = True
    dataset = make()
    assert values(dataset) == values(dataset)


def test_a_draw_in_a_constructor_is_a_setting():
    class Shifted(monai.transforms.Transform):
        def __init__(self):
            self.shift = random.random()

        def __call__(self, data):
            return {"image": data["image"] + self.shift}

    steps = [Shifted(), after := Scaled()]
    dataset = CacheDataset(ITEMS, steps, progress=False)
    assert values(dataset) == values(dataset) == values(Dataset(ITEMS, steps))
    assert after.calls == 4
