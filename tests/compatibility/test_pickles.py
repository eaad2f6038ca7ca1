"""Objects that a release pickled still load and work, and so do the modules that it defined public names in.

Never regenerate pickles_1.xz or handlers_1.pickle. Version 0.1.0 wrote them. The first holds each transform as it
was after one call on ``tests.transforms.cases.full_sample``, with the result of its next call.
"""

import importlib
import lzma
import pickle
from pathlib import Path

import pytest
import torch
from ignite.engine import Engine
from monai import transforms as monai

from monai_ext import classification
from tests.transforms.cases import KEYS, assert_same_voxels, each, full_sample, quiet
from tests.versions import unless_older_monai

FROZEN = pickle.loads(lzma.decompress(Path(__file__).with_name("pickles_1.xz").read_bytes()))


@quiet
@pytest.mark.parametrize("name", FROZEN["transforms"])
@unless_older_monai("cannot open what 1.6 pickled")
def test_a_transform_goes_on_where_it_was(name):
    stored, expected = FROZEN["transforms"][name]
    result = pickle.loads(stored)(full_sample(2 if "2D" in name else 3))
    if name == "Invertd":  # It has points halfway between voxels, and MONAI's choice there depends on torch's build.
        spacing = monai.Spacingd(KEYS, 1.27, mode=("bilinear", "nearest"))
        expected = [monai.Invertd(KEYS, spacing, KEYS)(spacing(full_sample(3)))]
    assert_same_voxels(result, expected)
    torch.testing.assert_close(each(result)[0]["image"].affine, expected[0]["image"].affine, atol=1e-5, rtol=0)


@quiet
@pytest.mark.parametrize("name", ["RandAffined", "Spacingd", "Orientationd", "Rand3DElasticd", "RandWarpd", "Compose"])
@unless_older_monai("cannot open what 1.6 pickled")
def test_a_stored_result_inverts(name):
    stored, (result,) = FROZEN["transforms"][name]
    transform, source = pickle.loads(stored), full_sample(3)
    restored, wanted = transform.inverse(result), transform.inverse(transform(source))
    assert restored["image"].shape == source["image"].shape
    assert_same_voxels(restored, wanted)


@unless_older_monai("cannot open what 1.6 pickled")
def test_the_loader_loads():
    scan = Path(__file__).with_name("format_1") / "scans" / "0.nii.gz"
    assert pickle.loads(FROZEN["others"]["LoadImaged"])({"image": scan})["image"].ndim == 4


def test_a_whole_network_and_results_load():
    network, outcome, prediction = (
        pickle.loads(FROZEN["others"][name]) for name in ("SmallConvNet", "Outcome", "Prediction")
    )
    assert type(network) is classification.SmallConvNet
    assert network(torch.rand(1, 1, 8, 8, 8)).shape == (1, 2)
    assert outcome == classification.Outcome(out=Path("p.csv"), count=3)
    assert prediction == classification.Prediction(label="a", probabilities={"a": 1.0}, spread={}, warnings=())


def test_a_handler_logs(caplog):
    for handler in pickle.loads(Path(__file__).with_name("handlers_1.pickle").read_bytes()):
        handler.logger.setLevel("INFO")
        handler.attach(engine := Engine(lambda engine, batch: {"loss": 0.25}))
        engine.run([0])
    assert [message.split(" -- ")[1] for message in caplog.messages] == ["loss: 0.2500 ", "Loss: 0.2500 "]


@pytest.mark.parametrize("line", Path(__file__).with_name("modules_1.txt").read_text().splitlines())
def test_a_public_name_is_still_in_the_module_that_defined_it(line):
    public, module = line.split()
    package, _, name = public.rpartition(".")
    assert getattr(importlib.import_module(module), name) is getattr(importlib.import_module(package), name)
