import argparse
from pathlib import Path

import monai.transforms as mt
import numpy as np
import pytest
import torch
from ignite.engine import Engine
from monai.data import DataLoader, ImageDataset
from monai.handlers import CheckpointSaver
from monai.networks.nets import DenseNet121, EfficientNetBN
from safetensors.torch import load_file, save_file

from monai_ext.classification import SmallConvNet, pack, predict
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from tests.classification.scans_for_tests import CONFIG, NETWORK, linear_network, probabilities, write_scan

EXAMPLES = Path(__file__).parents[2] / "examples" / "classification_3d"


def small(**changes):
    return SmallConvNet(**{"channels": [8, 8], "strides": [2, 2], **changes})


def prefixed(prefix, network):
    return {prefix + name: tensor for name, tensor in network.state_dict().items()}


def with_checkpoint_saver(network, path):
    engine = Engine(lambda *_: None)
    objects = {"net": network, "opt": torch.optim.Adam(network.parameters()), "trainer": engine}
    CheckpointSaver(str(path.parent), objects, save_final=True, final_filename=path.name).attach(engine)
    engine.run([0])


WRITERS = {
    "bare": lambda net, path: torch.save(net.state_dict(), path),
    "old container": lambda net, path: torch.save(net.state_dict(), path, _use_new_zipfile_serialization=False),
    "CheckpointSaver": with_checkpoint_saver,
    "DataParallel": lambda net, path: torch.save(torch.nn.DataParallel(net).state_dict(), path),
    "compiled": lambda net, path: torch.save({"model": prefixed("_orig_mod.module.", net)}, path),
    "Lightning": lambda net, path: torch.save({"state_dict": {**prefixed("net.", net), "w": torch.ones(2)}}, path),
    "script": lambda net, path: torch.save(
        {"state_dict": net.state_dict(), "best": np.float64(0.9), "args": argparse.Namespace(lr=1)}, path
    ),
    "safetensors": lambda net, path: save_file({k: v.contiguous() for k, v in net.state_dict().items()}, path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_kinds_of_checkpoint(tmp_path, writer):
    network = small()
    WRITERS[writer](network, tmp_path / "c.pt")
    folder = pack(CONFIG, tmp_path / "c.pt", tmp_path / "m")
    assert sorted(path.name for path in folder.iterdir()) == ["config.yaml", "weights.safetensors"]
    torch.testing.assert_close(load_file(folder / "weights.safetensors"), network.state_dict(), rtol=0, atol=0)


def test_tutorial_densenet_matches_monais_own_loop(tmp_path):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    scans = [str(write_scan(tmp_path / f"{n}.nii.gz", random.gamma(n, 50, (40, 50, 30 + n)))) for n in (1, 9)]
    # The tutorial's size is 96; a third of it runs the same code.
    transform = mt.Compose([mt.ScaleIntensity(), mt.EnsureChannelFirst(), mt.Resize((32, 32, 32))])
    images = next(iter(DataLoader(ImageDataset(scans, transform=transform), batch_size=2)))
    network = DenseNet121(spatial_dims=3, in_channels=1, out_channels=2)
    with torch.no_grad():
        network(images)  # So that the running statistics are not those of a new network.
        expected = network.eval()(images).softmax(1).numpy()
    torch.save(network.state_dict(), tmp_path / "best.pth")
    config = read_config(EXAMPLES / "densenet121.yaml").as_data()
    config["preprocessing"][-1]["spatial_size"] = [32, 32, 32]

    predict(pack(config, tmp_path / "best.pth", tmp_path / "m"), scans, tmp_path / "p.csv")

    assert abs(expected[0, 0] - expected[1, 0]) > 1e-3
    np.testing.assert_allclose(probabilities(tmp_path / "p.csv"), expected, atol=1e-5)


def test_one_output_is_a_sigmoid(tmp_path):
    network, voxels = small(out_channels=1).eval(), torch.rand(8, 8, 8)
    torch.save(network.state_dict(), tmp_path / "c.pt")
    config = {**CONFIG, "network": {**NETWORK, "out_channels": 1}, "preprocessing": []}
    predict(pack(config, tmp_path / "c.pt", tmp_path / "m"), write_scan(tmp_path / "a.nii", voxels), tmp_path / "p.csv")
    expected = network(voxels[None, None]).sigmoid().item()
    np.testing.assert_allclose(probabilities(tmp_path / "p.csv"), [[1 - expected, expected]], atol=1e-6)


def test_nothing_is_downloaded_for_a_network_that_is_pretrained_by_default(tmp_path, monkeypatch):
    fetched = []
    monkeypatch.setattr("torch.utils.model_zoo.load_url", lambda *args, **kwargs: fetched.append(args))
    arguments = {"model_name": "efficientnet-b0", "spatial_dims": 2, "in_channels": 1, "num_classes": 2}
    torch.save(EfficientNetBN(**arguments, pretrained=False).state_dict(), tmp_path / "c.pt")
    slice_of = [
        {"_target_": "Resized", "keys": "image", "spatial_size": [32, 32, 1]},
        {"_target_": "SqueezeDimd", "keys": "image", "dim": -1},
    ]
    config = {**CONFIG, "network": {"_target_": "EfficientNetBN", **arguments}, "preprocessing": slice_of}
    folder = pack(config, tmp_path / "c.pt", tmp_path / "m")
    assert predict(folder, write_scan(tmp_path / "a.nii", np.ones((8, 8, 8))), tmp_path / "p.csv").count == 1
    assert not fetched


def test_several_networks_need_a_key(tmp_path):
    networks = {"model": small().state_dict(), "ema": small().state_dict()}
    torch.save(networks, tmp_path / "c.pt")
    with pytest.raises(InputError, match="several networks that fit: ema, model; choose one with --key"):
        pack(CONFIG, tmp_path / "c.pt", tmp_path / "m")
    with pytest.raises(InputError, match="no tensors under the key 'teacher'"):
        pack(CONFIG, tmp_path / "c.pt", tmp_path / "m", key="teacher")
    folder = pack(CONFIG, tmp_path / "c.pt", tmp_path / "m", key="model")
    assert torch.equal(load_file(folder / "weights.safetensors")["head.weight"], networks["model"]["head.weight"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            lambda: small(out_channels=3).state_dict(),
            r"head.weight has shape \(3, 16\) and the network needs \(2, 16\)",
        ),
        (lambda: torch.nn.Linear(2, 2).state_dict(), r"it lacks features\.0\.weight"),
        (lambda: small(channels=[8] * 3, strides=[1] * 3).state_dict(), r"the network has no features\.6\.weight"),
        (lambda: small().state_dict() | {"head.bias": torch.full((2,), torch.nan)}, r"head\.bias are NaN"),
        (small, r"holds code \(.*SmallConvNet\), which is never run"),
        (lambda: {"epoch": 3}, "holds no tensors"),
    ],
)
def test_weights_that_do_not_fit(tmp_path, content, message):
    torch.save(content(), tmp_path / "c.pt")
    with pytest.raises(InputError, match=rf"c\.pt.*{message}"):
        pack(CONFIG, tmp_path / "c.pt", tmp_path / "m")
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("name", ["c.pt", "c.safetensors"])
def test_file_that_is_no_checkpoint(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs")
    with pytest.raises(InputError, match=f"{name} is not a"):
        pack(CONFIG, tmp_path / name, tmp_path / "m")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({**CONFIG, "classes": ["a", "b", "c"]}, r"2 outputs, but classes lists 3"),
        ({"classes": ["a", "b"], "network": NETWORK}, "needs a preprocessing section"),
    ],
)
def test_config_that_does_not_fit(tmp_path, model, config, message):
    with pytest.raises(InputError, match=message):
        pack(config, model / "weights.safetensors", tmp_path / "m")


def test_training_scans_that_cannot_be_read_are_named(tmp_path):
    torch.save(small().state_dict(), tmp_path / "c.pt")
    (tmp_path / "a.nii").touch()
    with (
        pytest.warns(UserWarning, match="leaving out .*empty"),
        pytest.raises(InputError, match="none of the training"),
    ):
        pack(CONFIG, tmp_path / "c.pt", tmp_path / "m", trained_on=tmp_path / "a.nii")
    assert not (tmp_path / "m").exists()


def test_a_network_that_fails_on_the_trial_is_packed_with_a_warning(tmp_path):
    torch.save(linear_network().state_dict(), tmp_path / "c.pt")
    network = {"_target_": "tests.classification.scans_for_tests.linear_network"}
    config = {**CONFIG, "network": network, "preprocessing": CONFIG["preprocessing"][:1]}
    with pytest.warns(UserWarning, match=r"could not check .* the network fails on its shape \(1, 64, 64, 64\)"):
        assert (pack(config, tmp_path / "c.pt", tmp_path / "m") / "config.yaml").is_file()
