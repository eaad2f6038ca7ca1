import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from monai_ext.classification import evaluate, int8, pack, predict, train
from monai_ext.errors import InputError
from monai_ext.models.backends import quantisation
from tests.classification.scans_for_tests import CONFIG, PREPROCESSING, edited, probabilities, write_scan, write_sides

needs_nncf = pytest.mark.skipif(not find_spec("nncf"), reason="the int8 extra is not installed")

# Outside pytest, where NNCF's reporting is on by default.
OFFLINE = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        print("reached out:", event, file=sys.stderr)
        raise OSError(event)

sys.addaudithook(watch)
from monai_ext.classification import int8
from monai_ext.cli import main

int8.has_int8 = lambda: True
main(sys.argv[1:])
"""


class Sensitive(torch.nn.Module):
    """Its answer lies in differences far smaller than a 256th of its input's range."""

    gain = 3000

    def __init__(self):
        super().__init__()
        self.first = torch.nn.Conv3d(1, 2, 1)

    def forward(self, images):
        return torch.sin(self.gain * self.first(images)[:, :, 4, 4, 4]) * 4


@pytest.fixture(autouse=True)
def _own_cache_on_any_cpu(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(int8, "has_int8", lambda: True)


@pytest.fixture
def calibrations(monkeypatch):
    counts, quantise = [], int8.quantise
    monkeypatch.setattr(int8, "quantise", lambda net, batches: counts.append(len(batches)) or quantise(net, batches))
    return counts


def in_int8(job, model, data, out, scans, **settings):
    return job(model, data, out, precision="int8", int8_scans=scans, device="cpu", **settings)


def packed_sensitive(tmp_path):
    torch.manual_seed(0)
    torch.save(Sensitive().state_dict(), tmp_path / "c.pt")
    return pack({**CONFIG, "network": {"_target_": f"{__name__}.Sensitive"}}, tmp_path / "c.pt", tmp_path / "m")


@needs_nncf
def test_it_is_close_to_fp32_and_depends_only_on_the_calibration_scans(tmp_path, model, sides, calibrations, capsys):
    unseen = write_sides(tmp_path / "unseen", 4, seed=1)
    exact = probabilities(predict(model, unseen, tmp_path / "exact.csv", backend="torch").out)
    done = in_int8(predict, model, unseen, tmp_path / "p.csv", sides)
    rough = probabilities(done.out)
    assert done.backend == "openvino"
    assert 1e-5 < abs(exact - rough).max() < 0.05
    assert capsys.readouterr().out == ""

    copy = shutil.copytree(sides, tmp_path / "copy")
    alone = in_int8(predict, model, unseen / "right" / "3.nii.gz", tmp_path / "alone.csv", copy)
    np.testing.assert_array_equal(probabilities(alone.out), rough[-1:])
    scored = in_int8(evaluate, model, unseen, tmp_path / "results", sides, positive_class="left")
    np.testing.assert_array_equal(probabilities(scored.out / "predictions.csv"), rough)
    assert "int8" in (scored.out / "report.html").read_text(encoding="utf-8").replace(str(tmp_path), "")
    assert calibrations == [20]

    assert in_int8(predict, model, unseen, done.out, copy).backend == ""
    shutil.copy(unseen / "left" / "0.nii.gz", copy / "left")
    with pytest.raises(InputError, match=r"p\.csv holds results for int8 scans \w{16}, not \w{16}"):
        in_int8(predict, model, unseen, done.out, copy)
    with pytest.raises(InputError, match="holds results for precision int8, not fp32"):
        predict(model, unseen, done.out)
    assert calibrations == [20, 20]


@needs_nncf
def test_many_scans_are_thinned_evenly_and_an_ensemble_works(tmp_path, model, calibrations, monkeypatch):
    weights = load_file(model / "weights.safetensors")
    pair = edited(model, tmp_path, members=2)
    both = {f"members.{n}.{name}": value.clone() for n in range(2) for name, value in weights.items()}
    save_file(both, pair / "weights.safetensors")
    many, read, batch_of = write_sides(tmp_path / "many", 40), [], int8._batch_of
    monkeypatch.setattr(int8, "_batch_of", lambda m, sample: read.append(sample.source) or batch_of(m, sample))
    rough = probabilities(in_int8(predict, pair, many, tmp_path / "p.csv", many).out)
    assert calibrations == [64]
    assert 24 <= sum(path.parent.name == "left" for path in set(read)) <= 40
    assert 0 < abs(rough - probabilities(predict(model, many, tmp_path / "exact.csv").out)).max() < 0.05


@needs_nncf
def test_a_network_that_it_would_spoil_is_refused_before_anything_is_replaced(tmp_path, sides, monkeypatch):
    model = packed_sensitive(tmp_path)
    monkeypatch.setattr(Sensitive, "gain", 0.1)
    table = in_int8(predict, model, sides, tmp_path / "p.csv", sides, trust=True).out
    before = table.read_bytes()
    monkeypatch.setattr(Sensitive, "gain", 3000)  # The cached network must not outlive this change of code.
    with pytest.raises(InputError, match=r"moves this model's probabilities by 0\.\d+ on average, and 0\.05 is"):
        in_int8(predict, model, sides, table, sides, trust=True, overwrite=True)
    assert table.read_bytes() == before


@needs_nncf
def test_calibration_scans_that_will_not_do(tmp_path, model, sides):
    out, copy = tmp_path / "out" / "p.csv", shutil.copytree(sides, tmp_path / "copy")
    with pytest.raises(InputError, match=r"--int8-scans needs at least 16 scans, and .*left has 10"):
        in_int8(predict, model, sides, out, sides / "left")
    write_scan(copy / "odd.nii", np.linspace(60, 220, 729).reshape(9, 9, 9))
    with pytest.raises(InputError, match=r"int8 needs one shape.*odd\.nii \(1, 9, 9, 9\)"):
        in_int8(predict, edited(model, tmp_path, preprocessing=PREPROCESSING[::2]), sides, out, copy)
    (copy / "odd.nii").write_bytes(b"")
    with pytest.raises(InputError, match=r"--int8-scans: .*odd\.nii: the file is empty"):
        in_int8(predict, model, sides, out, copy)
    assert not out.exists()


@needs_nncf
def test_the_command_reaches_out_to_no_one(tmp_path, model, sides):
    arguments = ["predict", model, sides, "--out", tmp_path / "p.csv", "--precision", "int8", "--int8-scans", sides]
    ran = subprocess.run([sys.executable, "-c", OFFLINE, *arguments, "--device", "cpu"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "reached out" not in ran.stderr
    assert ran.stdout == f"Classified 20 of 20 scans. Wrote {tmp_path / 'p.csv'}.\nBack end: openvino.\n"


def test_a_cpu_without_vnni_runs_in_fp32_and_records_that(tmp_path, model, sides, monkeypatch):
    monkeypatch.setattr(int8, "has_int8", quantisation.has_int8)
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: {"avx2": True, "avx512vnni": False})
    with pytest.warns(UserWarning, match="no VNNI instructions.*running in fp32"):
        table = in_int8(predict, model, sides, tmp_path / "p.csv", sides).out
    assert table.read_bytes() == predict(model, sides, tmp_path / "exact.csv", device="cpu").out.read_bytes()
    assert json.loads((tmp_path / ".p.csv.job" / "job.json").read_text())["precision"] == "fp32"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"precision": "int8"}, "name the training scans with --int8-scans"),
        ({"int8_scans": "."}, "--int8-scans is for --precision int8, not fp32"),
        ({"precision": "int8", "int8_scans": ".", "backend": "torch"}, "runs on OpenVINO and a CPU"),
        ({"precision": "int8", "int8_scans": "."}, "run: pip install openvino nncf"),
    ],
)
def test_wrong_settings(tmp_path, model, sides, settings, message, monkeypatch):
    monkeypatch.setattr(int8, "is_installed", lambda package: package != "nncf")
    with pytest.raises(InputError, match=message):
        predict(model, sides, tmp_path / "p.csv", device="cpu", **settings)
    assert not list(tmp_path.iterdir())


def test_training_has_no_int8(tmp_path, sides):
    with pytest.raises(InputError, match="precision must be one of fp32, bf16, not 'int8'"):
        train(sides, tmp_path / "m", precision="int8")
