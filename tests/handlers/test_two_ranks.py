import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from monai_ext.handlers import WorstCasesHandler
from tests.handlers.support import curves, event_files, network, pictures, run, scans, texts, written


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("ranks")
    command = [sys.executable, "-m", "tests.handlers.two_ranks", str(root)]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8", check=True)
    assert result.stdout.splitlines()[-1] == "[0, -9]", result.stderr  # The last case kills rank 1.
    (root / "stderr").write_text(result.stderr)
    return root


def names(folder):
    """For each file in the folder, its first column."""
    return {path.name: [line.split(",")[0] for line in path.read_text().splitlines()] for path in folder.iterdir()}


def scan_names(*numbers):
    return [f"scan{number}.nii" for number in numbers]


def test_each_step_is_written_once_and_transforms_can_reduce_over_the_ranks(root):
    assert written(root / "logs") == [("Loss", 1), ("Loss", 2), ("auc", 1), ("input_0_HW_0", 1), ("overlay", 1)]
    assert curves(root / "logs")["Loss"] == [(1, 3.0), (2, 3.0)]
    assert len(event_files(root / "logs")) == 1
    assert written(root / "own") == [("Loss", 1), ("Loss", 2), ("own", 1)]


def test_each_line_is_logged_once(root):
    lines = [f"Epoch: 1/1, Iter: {number}/2 -- Loss: 3.0000 " for number in (1, 2)]
    assert (root / "stats.log").read_text().splitlines() == [*lines, "Epoch[1] Metrics -- auc: 0.5000 "]


def test_all_ranks_lets_each_rank_write(root):
    assert [curves(root / f"rank{rank}")["Loss"][0] for rank in (0, 1)] == [(1, 1.0), (1, 2.0)]


def test_rows_come_in_the_order_of_the_ranks_without_the_padding(root):
    assert names(root / "padded") == {"predictions.csv": scan_names(0, 2, 4, 1, 3)}


@pytest.mark.parametrize("rank", [0, 1])
def test_either_rank_may_have_an_empty_shard(root, rank):
    assert names(root / f"empty{rank}") == {"predictions.csv": scan_names(0, 1, 2, 3, 4)}
    assert names(root / f"empty_stream{rank}") == {"predictions.csv": ["0", "1", "2"]}


def test_a_terminated_rank_hands_in_its_rows(root):
    assert names(root / "terminated") == {"predictions.csv": scan_names(0, 1, 2, 3, 4, 0, 1)}


def test_a_killed_ranks_rows_stay_in_its_own_file(root):
    expected = {"predictions.csv": scan_names(0, 1, 2, 3, 4), "predictions.csv.rank1": scan_names(0, 1)}
    assert names(root / "killed") == expected
    assert (root / "stderr").read_text().count("cannot gather the ranks' predictions") == 1


@pytest.mark.parametrize("folder", ["monitored", "monitored_empty"])
def test_worst_cases_and_the_report_cover_all_ranks_without_the_padding(root, tmp_path, folder):
    data, val = scans("classification", count=5), root / folder / "val"
    images, labels = torch.stack([scan["image"].as_tensor() for scan in data]), torch.arange(5) % 2
    logits = network("classification")(images).detach()
    assert curves(val)["report/count"] == [(1, 5)]
    assert curves(val)["report/auc"] == [(1, pytest.approx(roc_auc_score(labels, logits.softmax(1)[:, 1])))]
    worst = logits.softmax(1)[range(5), labels].argsort()[:4]
    assert [line.split()[1] for line in texts(val)["worst/list"].splitlines()] == scan_names(*worst)
    batch = {"image": images, "label": labels, "filename_or_obj": scan_names(*range(5))}
    run([WorstCasesHandler(log_dir=tmp_path)], logits, [batch])
    for tag, expected in pictures(tmp_path).items():
        np.testing.assert_array_equal(pictures(val)[tag], expected)
    assert len(event_files(val)) == 1


@pytest.mark.parametrize(("action", "iterations"), [("stop", 2), ("skip", 5)])
def test_a_nan_on_one_rank_is_met_by_both_alike(root, action, iterations):
    first, second = (torch.load(root / f"{action}{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)  # NaN equals nothing.
    assert first[0] == iterations
    assert "At iteration 2 on rank 1, loss is nan." in texts(root / action / "train")["nan_guard"]
    assert torch.load(root / action / "train" / "nan_batch_2_rank1.pt")["batch"][0].isnan().all()
