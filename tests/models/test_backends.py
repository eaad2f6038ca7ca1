import gc
import os
import signal
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from monai_ext.classification import SmallConvNet, pack, predict, train
from monai_ext.errors import InputError
from monai_ext.models import hardware
from monai_ext.models.backends import choice, conversion
from monai_ext.models.hardware import Hardware
from tests.classification.scans_for_tests import CONFIG, PREPROCESSING, edited, probabilities, write_scan

needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="the openvino extra is not installed")


class Branching(SmallConvNet):
    def forward(self, images):
        return super().forward(images) + torch.tensor([-9.0, 9.0]) * (1 if images.max() > 15 else -1)


def scaled(images):
    return images


class Edited(SmallConvNet):
    def forward(self, images):
        return super().forward(scaled(images))


class OtherWhenTraced(SmallConvNet):
    def forward(self, images):
        return super().forward(images) + 5 * torch.jit.is_tracing()


def wide_network():
    return torch.nn.Sequential(torch.nn.Conv3d(1, 4, 7, 2, 3), torch.nn.Flatten(), torch.nn.Linear(256, 2))


def packed(tmp_path, factory):
    torch.manual_seed(0)
    torch.save(factory().state_dict(), tmp_path / "c.pt")
    return pack(
        {**CONFIG, "network": {"_target_": f"{__name__}.{factory.__name__}"}}, tmp_path / "c.pt", tmp_path / "m"
    )


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def conversions(monkeypatch):
    shapes, convert = [], conversion._convert
    monkeypatch.setattr(conversion, "_convert", lambda *given: shapes.append(given[1]) or convert(*given))
    return shapes


@needs_openvino
def test_openvino_matches_torch_and_a_cache_is_checked(tmp_path, sides, conversions, monkeypatch):
    monkeypatch.delenv("OPENVINO_TELEMETRY_OPTOUT", raising=False)
    model = packed(tmp_path, wide_network)
    expected = probabilities(predict(model, sides, tmp_path / "torch.csv", backend="torch", trust=True).out)

    def check(count):
        done = predict(model, sides, tmp_path / "p.csv", device="cpu", backend="openvino", trust=True, overwrite=True)
        assert (done.backend, len(conversions)) == ("openvino", count)
        np.testing.assert_allclose(probabilities(done.out), expected, atol=1e-5)

    check(1)
    check(1)
    (weights,) = Path(os.environ["XDG_CACHE_HOME"]).rglob("network.bin")
    weights.write_bytes(bytes([weights.read_bytes()[0] ^ 1]) + weights.read_bytes()[1:])
    check(2)
    parts = [weights.with_suffix(".xml").read_bytes(), weights.read_bytes()]
    parts[1] = parts[1].replace(torch.load(tmp_path / "c.pt", weights_only=True)["2.bias"].numpy().tobytes(), bytes(8))
    weights.write_bytes(parts[1])
    (weights.parent / "sha256").write_bytes(conversion._checksum(parts))
    check(3)
    assert os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1"
    assert sorted(path.name for path in model.iterdir()) == ["config.yaml", "weights.safetensors"]


@needs_openvino
def test_auto_converts_only_when_it_pays_and_other_shapes_stay_on_torch(tmp_path, model, sides, monkeypatch):
    assert predict(model, sides, tmp_path / "short.csv").backend == "torch"
    monkeypatch.setattr(choice, "_SECONDS_TO_CONVERT", 0)
    scans = [sides / "left" / "0.nii.gz", write_scan(tmp_path / "a.nii", np.linspace(60, 220, 729).reshape(9, 9, 9))]
    unsized = edited(model, tmp_path, preprocessing=PREPROCESSING[::2])
    done = predict(unsized, scans, tmp_path / "long.csv", device="cpu")
    assert done.backend == "openvino, torch"
    expected = probabilities(predict(unsized, scans, tmp_path / "torch.csv", backend="torch").out)
    np.testing.assert_allclose(probabilities(done.out), expected, atol=1e-5)


@needs_openvino
def test_a_conversion_that_disagrees_is_not_used(tmp_path, sides, monkeypatch):
    model = packed(tmp_path, OtherWhenTraced)
    with pytest.raises(InputError, match=r"differ from torch's by more than 0\.0001; pass --backend torch"):
        predict(model, sides, tmp_path / "p.csv", device="cpu", backend="openvino", trust=True)
    monkeypatch.setattr(choice, "_SECONDS_TO_CONVERT", 0)
    with pytest.warns(UserWarning, match="running on torch"):
        assert predict(model, sides, tmp_path / "p.csv", device="cpu", trust=True).backend == "torch"


@needs_openvino
def test_a_network_that_branches_on_values_runs_on_torch(tmp_path, monkeypatch):
    """The first scan takes the same branch as the noise that is traced, so comparing outputs shows nothing."""
    model = edited(packed(tmp_path, Branching), tmp_path, preprocessing=PREPROCESSING[:1])
    ramp = np.linspace(0, 1, 512).reshape(8, 8, 8)
    scans = [write_scan(tmp_path / f"{n}.nii", ramp * top) for n, top in enumerate((10, 20, 10, 20))]
    with pytest.raises(InputError, match=r"reads values of the image.*pass --backend torch"):
        predict(model, scans, tmp_path / "p.csv", device="cpu", backend="openvino", trust=True)
    monkeypatch.setattr(choice, "_SECONDS_TO_CONVERT", 0)
    with pytest.warns(UserWarning, match="running on torch"):
        done = predict(model, scans, tmp_path / "p.csv", device="cpu", trust=True)
    assert (done.backend, probabilities(done.out).argmax(1).tolist()) == ("torch", [0, 1, 0, 1])


@needs_openvino
def test_a_cached_conversion_is_not_believed_once_the_code_changes(tmp_path, sides, monkeypatch):
    """On these scans the new code gives the old results, so only the code can tell."""
    model = packed(tmp_path, Edited)
    settings = {"device": "cpu", "backend": "openvino", "trust": True, "overwrite": True}
    assert predict(model, sides, tmp_path / "p.csv", **settings).backend == "openvino"
    monkeypatch.setitem(globals(), "scaled", lambda images: images / 10 if images.max() > 15 else images)
    with pytest.raises(InputError, match="reads values of the image"):
        predict(model, sides, tmp_path / "p.csv", **settings)


def test_without_openvino(tmp_path, model, sides, monkeypatch):
    monkeypatch.setattr(choice, "find_spec", lambda name: None)
    monkeypatch.setattr(choice, "_SECONDS_TO_CONVERT", 0)
    with pytest.raises(InputError, match="not installed; run: pip install openvino"):
        predict(model, sides, tmp_path / "p.csv", device="cpu", backend="openvino")
    assert predict(model, sides, tmp_path / "p.csv").backend == "torch"


def test_bf16_runs_in_fp32_and_says_so_where_the_cpu_lacks_it(tmp_path, model, sides, monkeypatch):
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: {"avx2": True, "avx512bf16": False})
    tables, weights = [], []

    def run(precision):
        settings = {"device": "cpu", "precision": precision}
        tables.append(predict(model, sides, tmp_path / f"{precision}.csv", **settings).out.read_bytes())
        train(sides, tmp_path / precision, config=CONFIG, epochs=1, **settings)
        weights.append((tmp_path / precision / "weights.safetensors").read_bytes())

    run("fp32")
    with pytest.warns(UserWarning, match="no bf16 instructions.*running in fp32") as said:
        run("bf16")
    assert sum("bf16" in str(warning.message) for warning in said) == 2
    assert (tables[0], weights[0]) == (tables[1], weights[1])


def test_bf16_arithmetic_is_close(tmp_path, model, sides, monkeypatch):
    """A network this small can afford bf16 even where it is emulated."""
    monkeypatch.setattr(hardware, "has_bf16", lambda device: True)
    exact, rough = (
        probabilities(predict(model, sides, tmp_path / f"{name}.csv", precision=name, backend="torch").out)
        for name in ("fp32", "bf16")
    )
    assert 0 < abs(exact - rough).max() < 1e-2
    config = {**CONFIG, "augmentation": [], "training": {"epochs": 20, "learning_rate": 0.02}}
    assert train(sides, tmp_path / "m", config=config, precision="bf16").metrics["auc"] == 1


@pytest.mark.parametrize(
    ("name", "gpus", "local_rank", "expected"),
    [
        ("auto", 0, 1, "cpu"),
        ("auto", 2, 1, "cuda:1"),
        ("cuda", 2, 2, "cuda:0"),
        ("cuda:1", 2, 0, "cuda:1"),
        ("cpu", 2, 1, "cpu"),
    ],
)
def test_choice_of_device(monkeypatch, name, gpus, local_rank, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(hardware, "_start", lambda device: None)
    monkeypatch.setenv("LOCAL_RANK", str(local_rank))
    assert str(Hardware.choose(name, "fp32").device) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "gpu"}, "device must be auto, cpu, cuda"),
        ({"device": "cuda:99"}, "there is no device cuda:99"),
        ({"precision": "fp16"}, "precision must be one of fp32, bf16, not 'fp16'"),
        ({"backend": "onnx"}, "backend must be one of"),
        ({"tta": 0}, "tta must be a whole number of at least 1, not 0"),
    ],
)
def test_wrong_settings(tmp_path, model, sides, settings, message):
    with pytest.raises(InputError, match=message):
        predict(model, sides, tmp_path / "p.csv", **settings)
    assert not list(tmp_path.iterdir())


@needs_openvino
@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
def test_a_signal_after_openvino_does_not_kill_the_process(tmp_path, model, sides):
    predict(model, sides, tmp_path / "p.csv", backend="openvino")
    gc.collect()
    received = []
    before = signal.signal(signal.SIGUSR1, lambda number, _: received.append(number))
    signal.raise_signal(signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, before)
    assert received == [signal.SIGUSR1]
