"""A model folder is safe to share, and a run replaces only what we wrote, once its own model is whole."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from monai_ext.classification import evaluate, pack, train
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from monai_ext.models.run_folder import RunFolder
from monai_ext.models.sharing import shareable
from monai_ext.training import monitoring, session
from tests.classification.scans_for_tests import CONFIG, open_model

QUICK = CONFIG | {"augmentation": [], "training": {"epochs": 1}}
IDS = {f"smith-{side}{n}" for side in ("left", "right") for n in range(5)}
REAL_LOGGING = monitoring.log_to_tensorboard


def log_a_stub(fit, logs):
    (logs / "train").mkdir(parents=True, exist_ok=True)
    (logs / "train" / f"events.out.tfevents.seed{fit.model.config.training.seed}").write_text("pictures")


@pytest.fixture(autouse=True)
def study(sides, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sides, "ward7")
    monkeypatch.setattr(monitoring, "log_to_tensorboard", log_a_stub)
    rows = [f"ward7/{side}/{n}.nii.gz,{side},smith-{side}{n // 2}" for side in ("left", "right") for n in range(10)]
    Path("t.csv").write_text("\n".join(["image,label,group", *rows]))


def contents(*folders):
    return {str(file): file.read_bytes() for folder in folders for file in Path(folder).rglob("*") if file.is_file()}


def known(folder):
    return [record.known_among(IDS) for record in open_model(folder).distribution.learned]


def test_no_byte_of_a_model_folder_tells_of_its_patients(tmp_path, monkeypatch):
    handlers = [{"_target_": "TensorBoardStatsHandler", "log_dir": str(tmp_path / "ward7-logs")}]
    steps = [*CONFIG["preprocessing"], {"_target_": "SaveImaged", "output_dir": "ward7/seen", "_disabled_": True}]
    config = QUICK | {"handlers": handlers, "preprocessing": steps}
    train("t.csv", "folds", config=config, folds=2)
    train("t.csv", "tuned", config=config, weights="folds")
    pack("tuned.run/training.yaml", "tuned/weights.safetensors", "packed", trained_on="t.csv")
    monkeypatch.setattr(monitoring, "log_to_tensorboard", REAL_LOGGING)
    train("t.csv", "plain", config=config)

    assert known("tuned") == [IDS, IDS]
    for name in ("plain", "folds", "tuned", "packed"):
        records = open_model(name).distribution.learned
        hashes = [hidden for record in records for hidden in record.hashes(IDS).values()]
        assert sorted(contents(name)) == [f"{name}/config.yaml", f"{name}/weights.safetensors"]
        whole = b"".join(contents(name).values())
        assert [word for word in ("ward7", ".nii", "smith", tmp_path.name, *hashes) if word.encode() in whole] == []
        assert not [hidden for hidden in hashes if bytes.fromhex(hidden) in whole]
    assert b"ward7" in b"".join(contents("plain.run/logs").values())
    assert read_config("plain.run/training.yaml").handlers == handlers


def test_a_path_to_pretrained_weights_stays_out_and_one_that_prediction_needs_is_named():
    network = {"_target_": "resnet10", "pretrained": "/home/me/w.pth", "_desc_": "from /home/me"}
    loss = {"_target_": "own.Loss", "table": "/home/me/labels.csv"}
    assert "home" not in json.dumps(shareable(read_config({"network": network, "training": {"loss": loss}})))
    with pytest.warns(UserWarning, match=r"keeps 'atlas\.nii', since its preprocessing"):
        shareable(read_config({"preprocessing": {"_target_": "own.Register", "atlas": "atlas.nii"}}))


def test_patients_are_known_only_beside_their_own_weights():
    train("t.csv", "m", config=QUICK)
    assert (known("m"), open_model("m").distribution.lacks_patients) == ([IDS], False)
    shutil.copytree("m", "shared")
    assert (known("shared"), open_model("shared").distribution.lacks_patients) == ([set()], True)
    assert evaluate("shared", "t.csv", "e").metrics["overlap"]["scans"] == 20
    train("t.csv", "other", config=QUICK, seed=1)
    shutil.copytree("other.run", "shared.run")
    assert known("shared") == [set()]
    with pytest.raises(InputError, match=r"m\.run is a run folder"):
        open_model("m.run")


def test_the_run_folder_is_beside_the_real_model_folder(tmp_path, monkeypatch):
    Path("v1.2/inner").mkdir(parents=True)
    Path("latest").symlink_to("v1.2")
    for name in ("v1.2", "v1.2/", "latest", "v1.2/inner/.."):
        assert RunFolder(Path(name)).path.resolve() == tmp_path.resolve() / "v1.2.run"
    monkeypatch.chdir("v1.2/inner")
    train("../../t.csv", ".", config=QUICK)
    assert (sorted(contents(".")), known("../inner")) == (["config.yaml", "weights.safetensors"], [IDS])
    assert Path("../inner.run/resume.pt").is_file()


def test_an_earlier_run_goes_only_once_the_new_model_is_whole(monkeypatch):
    train("t.csv", "m", config=QUICK, folds=2)
    for name in ("m.run/notes.txt", "m.run/logs/fold_1/train/notes.txt", "m.run/out_of_fold.csv"):
        Path(name).write_text("mine")
    before = contents("m", "m.run")
    with monkeypatch.context() as patch:
        patch.setattr(session, "save_model", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train("t.csv", "m", config=QUICK, seed=1, overwrite=True)
    assert before.items() <= contents("m", "m.run").items()
    assert known("m") == [IDS]

    train("t.csv", "m", resume=True)

    after = {name: content for name, content in contents("m.run").items() if ".written" not in name}
    mine = {name for name, content in after.items() if content == b"mine"}
    assert {"m.run/notes.txt", "m.run/logs/fold_1/train/notes.txt", "m.run/out_of_fold.backup-1.csv"} <= mine
    ours = ["logs/train/events.out.tfevents.seed1", "resume.pt", "run.json", "training.yaml"]
    assert sorted(after.keys() - mine) == [f"m.run/{name}" for name in ours]
    assert (read_config("m/config.yaml").training.seed, known("m")) == (1, [IDS])
    assert not Path("m.run/unfinished").exists()


def test_a_run_whose_model_is_gone_is_not_replaced_unasked():
    train("t.csv", "m", config=QUICK)
    shutil.rmtree("m")
    with pytest.raises(InputError, match=r"m\.run holds an earlier run; .*--overwrite or --resume"):
        train("t.csv", "m", config=QUICK)


@pytest.mark.parametrize("name", ["m.run", "m.run/resume.pt"])
def test_someone_elses_run_folder_is_refused(name, model):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    with pytest.raises(InputError, match=r"m\.run is not a run folder that monai-ext wrote"):
        train("t.csv", "m", config=QUICK, overwrite=True)
    with pytest.raises(InputError, match=r"m\.run is not a run folder that monai-ext wrote"):
        pack(CONFIG, model / "weights.safetensors", "m", overwrite=True)
    assert Path(name).read_text() == "mine"


def test_a_users_own_logs_and_checkpoint_stay_where_they_are():
    Path("m/logs/train").mkdir(parents=True)
    Path("m/logs/train/events.out.tfevents.1").write_text("mine")
    torch.save({"epoch": 3}, "m/resume.pt")
    before = contents("m")
    with pytest.warns(UserWarning, match=r"m also holds logs, resume\.pt"):
        train("t.csv", "m", config=QUICK, overwrite=True)
    assert before.items() <= contents("m").items()
