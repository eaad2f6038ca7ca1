import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_ext.classification import evaluate, predict, train
from tests.classification.scans_for_tests import CONFIG, read_rows
from tests.classification.studies.cohort import STUDIES, write_study
from tests.segmentation.training.phantoms import config_of, write_folder

ONE_DIES = """
import os, pathlib, signal, sys, time
import torch.distributed as dist
from monai_ext.classification import predict
from monai_ext.distributed import on_any_rank
from monai_ext.models import preprocessing

def load(sample, **options):
    (pathlib.Path(sys.argv[-1]).parent / f"reading {dist.get_rank()}").touch()
    while dist.get_rank() == 0 or not (pathlib.Path(sys.argv[-1]).parent / "reading 0").exists():
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)

dist.init_process_group()
assert on_any_rank(dist.get_rank() == 1)
preprocessing.load_sample = load
predict(sys.argv[1], sys.argv[2:-1], sys.argv[-1], backend="torch")
"""


def on_two_ranks(*arguments, **environment):
    launch = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | loopback | {"OMP_NUM_THREADS": "1"} | environment,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )


@pytest.fixture(scope="module")
def ran(tmp_path_factory, model, sides):
    root = tmp_path_factory.mktemp("ranks")
    scans = sorted(sides.rglob("*.gz"), reverse=True)
    (root / "empty.nii").touch()
    (root / "list.csv").write_text("\n".join(["image", *map(str, [*scans, scans[3], root / "empty.nii"])]))
    predict(model, scans[5:10], root / "resumed.csv")
    shutil.copy(scans[0], root / "val.nii.gz")
    (root / "val.csv").write_text("image,label\nval.nii.gz,right")
    for size in (1, 3):
        training = {"epochs": 2, "batch_size": size, "learning_rate": 1e-3}
        network = {"_target_": "tests.classification.scans_for_tests.linear_network"}
        config = {**CONFIG, "network": network, "augmentation": [], "training": training}
        (root / f"{size}.yaml").write_text(yaml.safe_dump(config))
    write_folder(root / "balls")
    write_study(root)
    done = on_two_ranks("-m", "tests.classification.two_ranks", model, sides, root)
    assert done.returncode == 0, done.stderr
    seen = [torch.load(root / f"{rank}.pt", weights_only=True) for rank in (0, 1)]
    return SimpleNamespace(root=root, seen=seen, stdout=done.stdout)


def test_two_ranks_finish_one_ranks_job_and_one_rank_reads_theirs(ran, model, tmp_path):
    alone = predict(model, ran.root / "list.csv", tmp_path / "p.csv").out.read_bytes()
    assert (ran.root / "resumed.csv").read_bytes() == alone
    records = [path.read_text().count("\n") for path in ran.root.glob(".resumed.csv.job/*.jsonl")]
    assert sorted(records) == [5, 7, 8]
    again = predict(model, ran.root / "list.csv", ran.root / "resumed.csv")
    assert (again.count, again.backend, again.out.read_bytes()) == (21, "", alone)


def test_no_thread_of_gloo_is_left_to_abort_the_exit(ran):
    assert [rank for rank in (0, 1) if "gloo" in (ran.root / f"{rank}.threads").read_text()] == []


def test_an_empty_shard_finishes(ran):
    assert [row["prediction"] for row in read_rows(ran.root / "one.csv")] == ["left"]


def test_every_rank_gets_the_same_outcome_or_refusal(ran, model, sides, tmp_path):
    assert ran.seen[0] == ran.seen[1]
    assert "holds results for tta 1, not 2" in ran.seen[0]["refused"]
    assert "ranks 0 and 1 differ in their scans" in ran.seen[0]["unlike"]
    assert json.loads((ran.root / "e" / "metrics.json").read_text()) == evaluate(model, sides, tmp_path).metrics


def test_rank_0_speaks_and_sets_the_status(ran):
    assert ran.stdout.count("Classified 20 of 21 scans") == 1
    assert [(ran.root / f"{rank}.json").read_text() for rank in (0, 1)] == ["1", "0"]


@pytest.mark.parametrize("size", [1, 3], ids=["empty share", "uneven shares"])
def test_two_ranks_take_the_steps_of_one(ran, sides, tmp_path, size):
    alone = train(sides, tmp_path / "m", val=ran.root / "val.csv", config=ran.root / f"{size}.yaml").out
    folders = alone, ran.root / f"two {size}"
    states = [torch.load(f"{folder}.run/resume.pt", weights_only=True) for folder in folders]
    torch.testing.assert_close(states[0]["network"], states[1]["network"], atol=1e-5, rtol=0)
    # Adam's steps hide a gradient's scale, and its running averages do not.
    torch.testing.assert_close(states[0]["optimizer"]["state"], states[1]["optimizer"]["state"], atol=1e-5, rtol=0)
    curves = [
        [point.value for point in EventAccumulator(f"{f}.run/logs/train").Reload().Scalars("loss")] for f in folders
    ]
    assert curves[1] == pytest.approx(curves[0], abs=1e-4)


@pytest.mark.parametrize("name", STUDIES)
def test_two_ranks_learn_a_study_as_one_does(ran, tmp_path, name):
    alone = train(ran.root / "t.csv", tmp_path / "m", **STUDIES[name]).out
    weights = (load_file(folder / "weights.safetensors") for folder in (alone, ran.root / name))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
    assert ran.seen[1][name] == evaluate(ran.root / name, ran.root / "t.csv", tmp_path / "e", by="site").metrics


def test_one_seed_gives_one_model_on_two_ranks(ran):
    assert len({(ran.root / name / "weights.safetensors").read_bytes() for name in "ab"}) == 1
    assert torch.load(ran.root / "a.run" / "resume.pt", weights_only=True)["epoch"] == 3


def test_two_ranks_agree_on_a_budget_and_share_a_segmenters_folds(ran):
    assert (ran.seen[1]["masks"]["count"], len(read_rows(ran.root / "segmenter.run/out_of_fold.csv"))) == (6, 6)
    assert config_of(ran.root / "segmenter")["training"]["batch_size"] == 4


def test_a_dead_rank_ends_the_job_and_only_its_scan_is_blamed(tmp_path, model, sides):
    (tmp_path / "job.py").write_text(ONE_DIES)
    scans = sorted((sides / "left").iterdir())[:2]
    done = on_two_ranks(tmp_path / "job.py", model, *scans, tmp_path / "p.csv")
    assert "SIGKILL" in done.stderr
    (blamed,) = (tmp_path / ".p.csv.job" / "started").iterdir()
    assert predict(model, scans, tmp_path / "p.csv").count == 2
    records = map(json.loads, next(tmp_path.glob(".p.csv.job/*.jsonl")).read_text().splitlines())
    assert [record["image"] for record in records if record["key"] == blamed.name.split("-")[0]] == [str(scans[1])]
