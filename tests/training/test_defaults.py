"""With no flag, training leaks nothing, scales each channel on its own, and gives probabilities that hold."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from monai.transforms import NormalizeIntensity, ScaleIntensityRange

from monai_ext import cli
from monai_ext.classification import Classifier, evaluate, operating_point, pack, predict, train
from monai_ext.classification.decision import Decision
from monai_ext.cohort.loading import load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.models.config import TrainingSettings, read_config
from monai_ext.training import monitoring
from tests.classification.scans_for_tests import (
    CONFIG,
    PREPROCESSING,
    edited,
    open_model,
    probabilities,
    read_rows,
    write_scan,
)

QUICK = CONFIG | {"augmentation": [], "training": {"epochs": 1}}
SCANS = [(side, n) for side in ("left", "right") for n in range(10)]


@pytest.fixture(autouse=True)
def study(sides, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sides, tmp_path / "study"))
    monkeypatch.setattr(monitoring, "log_to_tensorboard", lambda *_: None)


def table(header, rows, name="t.csv"):
    Path(name).write_text("\n".join([header, *rows]))
    return name


def run(command):
    with pytest.raises(SystemExit) as stop:
        cli.main(command.split())
    return stop.value.code


def validation_of(folder):
    """The checksums of a run's training scans, and of its validation scans."""
    state = torch.load(f"{folder}/resume.pt", weights_only=True)
    count = state["best_metrics"]["count"]
    return set(state["checksums"][:-count]), set(state["checksums"][-count:])


def test_patients_and_splits_are_kept_apart_with_no_flag(model):
    rows = [f"{side}/{n}.nii.gz,{side},{side}{n // 2},{'test' if n > 7 else 'train'}" for side, n in SCANS]
    train(table("image,label,patient_id,set", rows), "m", config=QUICK, folds=2)
    folds = {
        (row["label"], int(row["image"][-8]) // 2, row["fold"]) for row in read_rows(Path("m.run/out_of_fold.csv"))
    }
    assert sorted(patient for _, patient, _ in folds) == [0, 0, 1, 1, 2, 2, 3, 3]
    pack(CONFIG, model / "weights.safetensors", "packed", trained_on="t.csv")
    assert b'"patients\\":[]' in Path("packed/weights.safetensors").read_bytes()
    for name in ("m", "packed"):
        figures = evaluate(name, "t.csv", f"{name} all", split="all").metrics
        assert (figures["overlap"]["scans"], figures["overlap"]["patients"]) == (16, 8)


def test_copies_stay_on_one_side_of_every_cut():
    for side, n in SCANS:
        shutil.copy(f"{side}/{n}.nii.gz", f"{side}/{n}_again.nii.gz")
    shutil.copytree(".", "../data")
    for resume in (False, True):
        assert train("../data", "m", config=QUICK, resume=resume).metrics["count"] == 8
    train("../data", "folds", config=QUICK, folds=2)
    for folder in ("m.run", "folds.run/fold_1", "folds.run/fold_2"):
        assert not set.intersection(*validation_of(folder))
    rows = read_rows(Path("folds.run/out_of_fold.csv"))
    assert len({(row["image"].replace("_again", ""), row["fold"]) for row in rows}) == 20


def test_a_training_copy_of_a_validation_scan_is_left_out_and_counted(capsys):
    shutil.copy("left/0.nii.gz", "copy.nii.gz")
    table("image,label", [f"{side}/{n}.nii.gz,{side}" for side, n in SCANS])
    table("image,label", ["copy.nii.gz,left"], "v.csv")
    assert run("train t.csv --val v.csv --epochs 1 --out m") == 0
    out, err = capsys.readouterr()
    assert "on 1 validation scan. 1 scan was left out" in out
    assert "leaving out left/0.nii.gz: it or its patient has the voxels of the validation scan copy.nii.gz" in err
    assert [len(part) for part in validation_of("m.run")] == [19, 1]


def test_rows_with_one_baseline_keep_their_own_labels_and_one_fold():
    rows = [f"left/{n}.nii.gz,right/{n}.nii.gz,left" for n in range(8)]
    for n in range(8):
        write_scan(Path(f"then/{n}.nii"), np.random.default_rng(n).normal(100, 9, (10, 10, 10)))
        rows.append(f"left/{n}.nii.gz,then/{n}.nii,right")
    options = {"image_column": ["a", "b"], "folds": 2, "epochs": 1, "resume": True}
    train(table("a,b,label", rows), "m", **options)
    found = read_rows(Path("m.run/out_of_fold.csv"))
    assert [f"{row['image'].replace(' + ', ',')},{row['label']}" for row in found] == rows
    assert len({(row["image"].split(" + ")[0], row["fold"]) for row in found}) == 8
    assert len({row["p_left"] for row in found}) == 16
    shutil.copy("right/9.nii.gz", "right/0.nii.gz")
    with pytest.raises(InputError, match=r"left/0\.nii\.gz has changed"):
        train("t.csv", "m", **options)


def test_pet_and_ct_each_get_their_own_scaling_and_their_own_doubt():
    random = np.random.default_rng(0)
    for n in range(6):
        write_scan(Path(f"ct{n}.nii"), random.uniform(-1024, 1500, (8, 8, 8)))
        write_scan(Path(f"pet{n}.nii"), random.uniform(0, 30, (8, 8, 8)))
    train(
        table("ct,pet,label", [f"ct{n}.nii,pet{n}.nii,{n % 2}" for n in range(6)]),
        "m",
        image_column=["ct", "pet"],
        epochs=1,
    )
    model, scan = open_model("m"), load_sample(Sample("", Path("ct0.nii"), channels=(Path("pet0.nii"),)))
    (low, high), standardised = model.config.preprocessing[-1]["windows"]
    assert (low, high, standardised) == (-1000, pytest.approx(1490, abs=10), None)
    ready = model.preprocessing.ready(scan.clone(), "").numpy()
    np.testing.assert_allclose(ready[0], ScaleIntensityRange(low, high, 0, 1, clip=True)(scan.numpy()[0]), atol=1e-5)
    np.testing.assert_allclose(ready[1], NormalizeIntensity()(scan.numpy()[1]), atol=1e-5)
    for order, wrong in {(0, 1): [], (1, 0): ["1", "2"], (0, 0): ["2"]}.items():
        doubts = Classifier.load("m").predict(scan.numpy()[list(order)]).warnings
        assert [doubt.split("'")[0] for doubt in doubts] == [f"channel {number}" for number in wrong]
    with pytest.raises(InputError, match="takes the image columns in the order ct, pet"):
        train("t.csv", "tuned", weights="m", image_column=["pet", "ct"])


@pytest.mark.parametrize("command", ["train t.csv", "evaluate MODEL t.csv"])
@pytest.mark.parametrize("role", ["label", "group", "split"])
def test_a_column_flag_given_twice_is_refused(command, role, model, capsys):
    table("image,label,a,b", ["left/0.nii.gz,left,left,right"])
    command += " --task classification" * command.startswith("train")
    assert run(f"{command.replace('MODEL', str(model))} --{role}-column a --{role}-column b --out o") == 2
    assert f"--{role}-column is given 2 times (a, b)" in capsys.readouterr().err


@pytest.mark.parametrize("frequencies", [[0.9, 0.1], [0.7, 0.2, 0.1]])
@pytest.mark.parametrize(
    ("draws", "loss"), [(True, None), (False, "weighted_cross_entropy"), (True, "weighted_cross_entropy")]
)
def test_the_correction_gives_bayes_posterior_and_the_likelihoods_decision(frequencies, draws, loss):
    """A perfect network's probabilities are the likelihoods, times how much each class weighed in training."""
    likelihoods, labels = (
        np.random.default_rng(0).random((50, len(frequencies))),
        np.repeat(range(len(frequencies)), np.multiply(frequencies, 100).round().astype(int)),
    )
    weighed = (np.ones(len(frequencies)) if draws else np.array(frequencies)) / (frequencies if loss else 1)
    balance = operating_point.balance_for(TrainingSettings(balance_classes=draws, loss=loss), labels)
    decision = Decision.of(read_config({"classes": list("abc"[: len(frequencies)]), "balance": balance.model_dump()}))
    chances = decision.probabilities(torch.tensor(likelihoods * weighed).log()).numpy()
    np.testing.assert_allclose(chances, likelihoods * frequencies / (likelihoods @ frequencies)[:, None])
    np.testing.assert_array_equal(decision.decide(chances), likelihoods.argmax(1))


@pytest.mark.parametrize("folds", [None, 2])
def test_a_balanced_model_is_corrected_and_decides_as_before(tmp_path, folds):
    names = [f"{side}/{n}.nii.gz" for side, n in SCANS[:15]]
    table("image,label", [f"{name},{Path(name).parent}" for name in names])
    train("t.csv", "m", config=QUICK, folds=folds, epochs=2)
    config = read_config("m/config.yaml")
    assert (config.format, config.balance.frequencies) == (2, pytest.approx([2 / 3, 1 / 3]))
    plain = edited("m", tmp_path, balance=None)
    assert open_model(plain).digest != open_model("m").digest
    for tta in (1, 3):
        before, after = (predict(model, names, f"{Path(model).name}{tta}.csv", tta=tta).out for model in (plain, "m"))
        odds = probabilities(before) * [2, 1]
        np.testing.assert_allclose(probabilities(after), odds / odds.sum(1, keepdims=True), atol=1e-6)
        called = [row["prediction"] for row in read_rows(after)]
        assert called == [row["prediction"] for row in read_rows(before)]
        assert called != [CONFIG["classes"][number] for number in probabilities(after).argmax(1)]
        assert [result.label for result in Classifier.load("m").predict(names, tta=tta)] == called
    assert np.sum(evaluate("m", "t.csv", "e", tta=3).metrics["confusion"], 0)[1] == called.count("right")
    for row in read_rows(Path("m.run/out_of_fold.csv")) if folds else ():
        assert (row["prediction"] == "right") == (float(row["p_right"]) > 1 / 3)


def test_calibration_follows_the_validation_scans_and_a_threshold_goes_first():
    random = np.random.default_rng(0)
    labels = (random.random(4000) < 0.2).astype(int)
    logits = torch.tensor(np.stack([0 * labels, 3 * random.normal(1.5 * labels - 0.75)], 1))
    balance = operating_point.balance_for(TrainingSettings(balance_classes=True), [0] * 19 + [1]).model_dump()
    config = read_config({"classes": ["a", "b"], "balance": balance, "training": {"calibrate": True}})
    config = operating_point.fitted(config, logits, labels)
    chances = Decision.of(config).probabilities(logits).numpy()
    assert chances[:, 1].mean() == pytest.approx(labels.mean(), abs=0.002)
    assert np.mean(Decision.of(config).decide(chances) == (logits[:, 1] > 0).numpy()) > 0.98
    overridden = Decision.overridden(config, None, 0.5)
    np.testing.assert_array_equal(overridden.probabilities(logits), chances)
    np.testing.assert_array_equal(overridden.decide(chances), chances[:, 1] >= 0.5)


@pytest.mark.parametrize("threshold", [0.3, "sensitivity=0.9"])
def test_a_threshold_is_not_set_for_a_guessed_class(sides, threshold):
    with pytest.raises(InputError, match="a threshold is for one class; pass --positive-class 'left' or 'right'"):
        train(sides, "m", threshold=threshold)


def test_a_model_that_does_not_orient_is_given_its_training_scans_order_or_doubts_another(model):
    config, weights = CONFIG | {"preprocessing": PREPROCESSING[1:]}, model / "weights.safetensors"
    nibabel.load("left/0.nii.gz").as_reoriented([[1, -1], [2, 1], [0, 1]]).to_filename("turned.nii")
    packed = Classifier.load(pack(config, weights, "one", trained_on="left/0.nii.gz"))
    straight, turned = packed.predict(["left/0.nii.gz", "turned.nii"])
    assert (turned.probabilities, turned.warnings) == (pytest.approx(straight.probabilities), ())
    (doubt,) = Classifier.load(pack(config, weights, "two", trained_on="left")).predict("turned.nii").warnings
    assert "the training scans as LAS or RAS, and preprocessing does not orient it" in doubt
