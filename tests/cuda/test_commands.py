"""Training, prediction and handlers on a card, against the same on the CPU."""

import numpy as np
import pytest
import torch
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.metrics import DiceMetric

from monai_ext.classification import Classifier, evaluate, predict, train
from monai_ext.data import DataLoader
from monai_ext.handlers import ClassificationSaver, NanGuardHandler, WorstCasesHandler, monitor
from monai_ext.visualize import Overlay
from tests.classification.scans_for_tests import CONFIG, probabilities, read_rows
from tests.classification.studies.cohort import STUDIES, write_study
from tests.classification.test_two_ranks import on_two_ranks
from tests.handlers.support import curves, network, scans
from tests.segmentation.training.phantoms import QUICK, weights, write_folder
from tests.transforms.cases import KEYS, noisy_sample, quiet

CARD = "cuda"
pytestmark = quiet


def test_pictures():
    sample = noisy_sample(3)
    pictures = [Overlay(*(sample[key].to(device) for key in KEYS)).planes() for device in (CARD, "cpu")]
    assert pictures[0] == pictures[1]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 2e-2)])
def test_prediction(tmp_path, model, sides, precision, tolerance):
    expected = probabilities(predict(model, sides, tmp_path / "cpu.csv", device="cpu").out)
    done = predict(model, sides, tmp_path / "p.csv", device=CARD, precision=precision, explain=tmp_path / "maps")
    np.testing.assert_allclose(probabilities(done.out), expected, atol=tolerance)
    assert len(list((tmp_path / "maps").glob("*.png"))) == 20
    assert evaluate(model, sides, tmp_path / "e", device=CARD, precision=precision).metrics["auc"] == 1
    classifier = Classifier.load(model, device=CARD, precision=precision)
    assert classifier.predict(sides / "left" / "0.nii.gz").probabilities["left"] == pytest.approx(
        expected[0, 0], abs=tolerance
    )


def test_training_repeats_and_resumes(tmp_path, sides):
    for name in "ab":
        train(sides, tmp_path / name, config=CONFIG, epochs=1, device=CARD)
        train(sides, tmp_path / name, epochs=2, resume=True, device=CARD)
    assert len({(tmp_path / name / "weights.safetensors").read_bytes() for name in "ab"}) == 1


@pytest.mark.filterwarnings("error:cannot ")
def test_a_segmenter_trains_and_repeats(tmp_path):
    data = write_folder(tmp_path / "d", 3, {"labels": {"background": 0, "whole": [1, 2], "core": 2, "ignore": 3}})
    first, second = (train(data, tmp_path / name, config={"training": QUICK}, device=CARD).out for name in "ab")
    assert weights(first) == weights(second)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_with_a_region_and_variables(tmp_path, name):
    model = train(table := write_study(tmp_path), tmp_path / "m", device=CARD, **STUDIES[name]).out
    done = [evaluate(model, table, tmp_path / device, device=device).dataframe() for device in (CARD, "cpu")]
    np.testing.assert_allclose(*(one.select_dtypes("number") for one in done), atol=1e-3)
    assert (tmp_path / CARD / "report.html").read_text().count("No Grad-CAM map") == 0


@pytest.mark.parametrize("cards", ["0", "0,1"], ids=["one card", "a card each"])
def test_two_ranks(tmp_path, sides, cards):
    if cards == "0,1" and torch.cuda.device_count() < 2:
        pytest.skip("NCCL needs two real cards")
    done = on_two_ranks("-m", "tests.cuda.two_ranks", sides, tmp_path, CUDA_VISIBLE_DEVICES=cards)
    assert done.returncode == 0, done.stderr
    assert len(read_rows(tmp_path / "predictions.csv")) == 20


@pytest.mark.filterwarnings("error:cannot ")
@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_monitor(tmp_path, task):
    net, loader = network(task).to(CARD), DataLoader(scans(task), batch_size=2)
    evaluator = SupervisedEvaluator(CARD, loader, net)
    trainer = SupervisedTrainer(CARD, 1, loader, net, torch.optim.SGD(net.parameters()), torch.nn.CrossEntropyLoss())
    handlers = monitor(trainer, evaluator, log_dir=tmp_path)
    trainer.run()
    evaluator.run()
    assert handlers["nan_guard"].count == 0
    assert any("gpu_peak_memory" in tag for tag in curves(tmp_path / "train"))


@pytest.mark.filterwarnings("error:cannot ")
def test_handlers_that_read_values(tmp_path):
    net, loader = network("segmentation").to(CARD), DataLoader(scans("segmentation"), batch_size=2)
    results = {"output_transform": lambda output: [each["pred"][:1] > 0 for each in output]}
    labels = {"batch_transform": lambda batch: (None, [each["label"][None].cpu() for each in batch])}
    worst = WorstCasesHandler(score=DiceMetric(), log_dir=tmp_path, **results, **labels)
    saver = ClassificationSaver(tmp_path, batch_transform=lambda batch: None, **results)
    SupervisedEvaluator(CARD, loader, net, val_handlers=[worst, saver]).run()
    assert len(worst.cases) == len((tmp_path / "predictions.csv").read_text().splitlines()) == 3

    guard, optimizer = NanGuardHandler(log_dir=tmp_path), torch.optim.SGD(net.parameters())
    SupervisedTrainer(CARD, 1, loader, net, optimizer, lambda x, y: x.sum() * np.nan, train_handlers=[guard]).run()
    assert guard.count == 1
    assert net.weight.isfinite().all()
