"""A study from sheet to figures: no leak and no guess passes in silence."""

import json
import shutil
import warnings
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from monai.networks.nets import resnet10
from safetensors.torch import load_file
from sklearn import linear_model, metrics

from monai_ext import cli
from monai_ext.classification import Classifier, SmallConvNet, evaluate, operating_point, pack, predict, train
from monai_ext.cohort.loading import load_sample
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from monai_ext.models.hardware import PLAIN_CPU
from monai_ext.models.model import ScanModel
from monai_ext.tasks.task import task_of
from monai_ext.training import monitoring, resuming
from monai_ext.training.fine_tuning import Start
from tests.classification.scans_for_tests import CONFIG, NETWORK, probabilities, read_rows, write_scan
from tests.cohort.reading import labelled_samples

QUICK = CONFIG | {"classes": None, "augmentation": [], "training": {"epochs": 3, "learning_rate": 0.02}}
COLUMNS = {"split_column": "Set", "group_column": "PatientID"}


@pytest.fixture(autouse=True)
def study(sides, tmp_path, monkeypatch):
    """Ten patients with two scans each. The last two patients are the test split."""
    monkeypatch.chdir(shutil.copytree(sides, tmp_path / "study"))
    monkeypatch.setattr(monitoring, "log_to_tensorboard", lambda *_: None)
    rows = [
        f"{side}/{n}.nii.gz,{label},{'Test' if n > 7 else 'Train'},Smith-{label}{n // 2}"
        for side, label in (("left", "AD"), ("right", "CN"))
        for n in range(10)
    ]
    Path("t.csv").write_text("\n".join(["image,label,Set,PatientID", *rows]))


def heard(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = work()
    return result, "\n".join(str(one.message) for one in caught if one.category is UserWarning)


def loss_for(choice, labels):
    task = task_of(read_config({"training": {"loss": choice}}))
    return task.training(task, PLAIN_CPU, None).loss(labels)


def test_a_repeated_row_is_named():
    Path("u.json").write_text(json.dumps([{"image": "a.nii", "label": 0}] * 2))
    assert heard(lambda: labelled_samples("u.json", ["train"]))[1].startswith("1 row repeats a scan: a.nii is")


def test_evaluate_knows_what_the_model_learned_from():
    train("t.csv", "m", config=QUICK, positive_class="ad", **COLUMNS)
    assert not [file for file in ("config.yaml", "weights.safetensors") if b"mith" in Path("m", file).read_bytes()]
    clean, said = heard(lambda: evaluate("m", "t.csv", "clean", **COLUMNS))
    assert (clean.count, clean.metrics["overlap"], said) == (4, {"scans": 0, "patients": 0}, "")
    assert evaluate("m", "t.csv", "own", split="train", **COLUMNS).metrics["overlap"] == {"scans": 16, "patients": 8}
    assert evaluate("m", "t.csv", "all", split="all", **COLUMNS).metrics["count"] == 20

    nibabel.load("left/0.nii.gz").as_reoriented([[1, -1], [2, 1], [0, 1]]).to_filename("renamed.nii")
    rows = ["renamed.nii,AD,x", "left/8.nii.gz,AD,SMITH-AD1", "right/8.nii.gz,CN,y", "right/8.nii.gz,CN,y"]
    Path("u.csv").write_text("\n".join(["image,label,group", *rows]))
    done, said = heard(lambda: evaluate("m", "u.csv", "leaky"))
    assert (done.metrics["overlap"], done.metrics["repeated"]) == ({"scans": 1, "patients": 1}, 1)
    assert [row["learned_from"] for row in read_rows(done.out / "predictions.labelled.csv")] == [
        "scan",
        "patient",
        "",
    ]
    for text in (said, (done.out / "report.html").read_text("utf-8")):
        assert "learned from 1 of these 3 scans" in text
        assert "1 scan has the ID of a patient" in text
    with pytest.raises(InputError, match=r"u\.csv has no splits, so no val split"):
        evaluate("m", "u.csv", "none", split="val")


def test_the_positive_class_is_named_and_a_guess_is_said(model):
    data, options = Path(), {"threshold": 1.0, "overwrite": True}
    data.joinpath("t.csv").unlink()
    guessed, said = heard(lambda: evaluate(model, data, "../e", **options).metrics)
    assert "'right' counts as positive only because it is the second class" in said
    assert (guessed["positive_class"], guessed["sensitivity"], guessed["specificity"]) == ("right", 0, 1)
    chosen, said = heard(lambda: evaluate(model, data, "../e", positive_class="left", **options).metrics)
    assert (chosen["positive_class"], chosen["confusion"], "second" in said) == ("left", [[0, 10], [0, 10]], False)
    assert {row["prediction"] for row in read_rows(Path("../e/predictions.csv"))} == {"right"}
    assert "Sensitivity for “<bdi>left</bdi>”" in Path("../e/report.html").read_text("utf-8")
    with pytest.raises(InputError, match="the positive class 'AD' is none of the classes"):
        evaluate(model, data, "../e", positive_class="AD")


def test_numbers_for_named_classes_are_matched_aloud(model):
    Path("u.csv").write_text("image,label\nleft/0.nii.gz,0\nright/0.nii.gz,1")
    model = pack(CONFIG, model / "weights.safetensors", "packed")
    assert "matched by position: 0 is 'left', 1 is 'right'" in heard(lambda: evaluate(model, "u.csv", "e"))[1]


def test_a_threshold_and_a_calibration_are_stored_and_used():
    Path("v.csv").write_text(Path("t.csv").read_text().replace("Test", "val"))
    options = {"config": QUICK, "positive_class": "AD", **COLUMNS}
    train("v.csv", "raw", **options)
    done = train("v.csv", "m", threshold="sensitivity=1", calibrate=True, **options)
    config = read_config("m/config.yaml")
    assert (config.threshold, config.positive_class) == (done.metrics["threshold"], "AD")
    scored = evaluate("m", "v.csv", "e", split="val", **COLUMNS)
    assert (scored.metrics["sensitivity"], scored.metrics["threshold"]) == (1, config.threshold)
    assert "before calibration" in (scored.out / "report.html").read_text("utf-8")

    raw, fitted = (probabilities(predict(name, "v.csv", f"{name}.csv").out) for name in ("raw", "m"))
    expected = torch.tensor(np.log(raw) * config.calibration.scale + config.calibration.shifts).softmax(1)
    np.testing.assert_allclose(fitted, expected, atol=1e-6)
    called = [row["prediction"] for row in read_rows(Path("m.csv"))]
    assert called == np.where(fitted[:, 0] >= config.threshold, "AD", "CN").tolist()
    assert Classifier.load("m").predict("left/0.nii.gz").label == called[0]
    again = train("v.csv", "m", resume=True, threshold=0.25, **COLUMNS)
    assert again.metrics["threshold"] == read_config("m/config.yaml").threshold == 0.25


@pytest.mark.parametrize("seed", range(4))
def test_thresholds_and_calibration_against_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels = (random.random(4000) < 0.2).astype(int)
    score = 3 * random.normal(1.5 * labels)
    chances = (1 / (1 + np.exp(-score))).round(2)
    merits = [metrics.balanced_accuracy_score(labels, chances >= cut) for cut in np.unique(chances)]
    youden = operating_point.threshold_for(labels == 1, chances, "youden")
    assert metrics.balanced_accuracy_score(labels, chances >= youden) == pytest.approx(max(merits))
    cut = operating_point.threshold_for(labels == 1, chances, "sensitivity=0.9")
    assert metrics.recall_score(labels, chances >= cut) >= 0.9 > metrics.recall_score(labels, chances >= cut + 0.01)
    expected = linear_model.LogisticRegression(C=1e9).fit(score[:, None], labels)
    found = operating_point.calibration_for(np.stack([0 * score, score], 1), labels)
    assert [found.scale, found.shifts[1]] == pytest.approx([expected.coef_[0, 0], expected.intercept_[0]], rel=0.02)


def test_folds_keep_patients_together_resume_and_predict_as_one(monkeypatch, capsys):
    options = {"config": QUICK, "folds": 2, "positive_class": "AD", **COLUMNS}
    done = train("t.csv", "m", **options)
    rows, sheet = read_rows(Path("m.run/out_of_fold.csv")), {row["image"]: row for row in read_rows(Path("t.csv"))}
    assert [row["image"] for row in rows] == [name for name, row in sheet.items() if row["Set"] == "Train"]
    assert len({(sheet[row["image"]]["PatientID"], row["fold"]) for row in rows}) == 8
    assert sorted(row["label"] + row["fold"] for row in rows) == sorted(["AD1", "AD2", "CN1", "CN2"] * 4)
    chances = probabilities(Path("m.run/out_of_fold.csv"))
    assert done.metrics["auc"] == pytest.approx(
        metrics.roc_auc_score([r["label"] == "AD" for r in rows], chances[:, 0])
    )
    assert json.loads(Path("m.run/cross_validation.json").read_text()) == done.metrics

    members = []
    for number, state in enumerate(torch.load(f"m.run/fold_{n}/resume.pt", weights_only=True) for n in (1, 2)):
        model = ScanModel(read_config(state["config"]), trust=False)
        model.network.load_state_dict(state["best_weights"])
        images = [
            model.preprocessing.ready(load_sample(s), "") for s in labelled_samples("t.csv", ["train"], **COLUMNS)
        ]
        members.append(model.network(torch.stack([image.as_tensor() for image in images])).softmax(1).detach().numpy())
        held = [row["fold"] == str(number + 1) for row in rows]
        np.testing.assert_allclose(chances[held], members[-1][held], atol=1e-5)
        assert len(state["checksums"]) == 8
    table = predict("m", [row["image"] for row in rows], "p.csv", explain="maps").out
    np.testing.assert_allclose(probabilities(table), np.mean(members, 0), atol=1e-5)
    assert evaluate("m", "t.csv", "e", **COLUMNS).metrics["overlap"] == {"scans": 0, "patients": 0}

    def dying(folder, config, scans, start, fit, write=resuming.write_state):
        if (folder.name, fit["epoch"]) == ("fold_2", 2):
            raise KeyboardInterrupt
        write(folder, config, scans, start, fit)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(resuming, "write_state", dying)
        train("t.csv", "again", **options)
    with pytest.raises(SystemExit, match=r"^0$"):
        cli.main(
            ["train", "t.csv", "--out", "again", "--resume", "--split-column", "Set", "--group-column", "PatientID"]
        )
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()[:3]] == ["Fold 1", "Fold 2", "Pooled"]
    for name in (".run/out_of_fold.csv", "/weights.safetensors"):
        assert Path(f"again{name}").read_bytes() == Path(f"m{name}").read_bytes()

    train("t.csv", "m", config="m/config.yaml", overwrite=True, folds=2, threshold="youden", **COLUMNS)
    assert read_config("m/config.yaml").threshold is not None
    train("t.csv", "m", config=QUICK, overwrite=True, **COLUMNS)
    assert not [*Path("m.run").glob("fold_*/resume.pt"), *Path("m.run").glob("out_of_fold.csv")]
    with pytest.raises(InputError, match=r"5 folds need 5 scans or groups of each class, and '..' has 4"):
        train("t.csv", "five", **options | {"folds": 5})


def test_sequences_become_channels_on_one_grid():
    rows = []
    for number, row in enumerate(read_rows(Path("t.csv"))):
        affine = np.array([[0, 0.5, 0, -12], [0, 0, -2, 12], [0.5, 0, 0, -1], [0, 0, 0, 1]])
        world = np.tensordot(affine[:3, :3], np.indices((24, 48, 9)), 1) + affine[:3, 3, None, None, None]
        write_scan(Path(f"t2/{number}.nii"), world[0] + 2 * world[1] + 3 * world[2], affine)
        rows.append(f"{row['image']},t2/{number}.nii,{row['label']}")
    Path("u.csv").write_text("\n".join(["T1,T2,label", *rows]))
    scan = load_sample(labelled_samples("u.csv", ["train"], image_column=["T1", "T2"])[1])
    world = np.tensordot(scan.affine[:3, :3], np.indices(scan.shape[1:]), 1)
    np.testing.assert_allclose(scan[1], world[0] + 2 * world[1] + 3 * world[2], atol=1e-4)

    with pytest.raises(SystemExit, match=r"^0$"):
        cli.main(["train", "u.csv", "--out", "m", "--epochs", "1", "--image-column", "T1", "--image-column", "T2"])
    assert predict("m", "u.csv", "p.csv").count == 20
    with pytest.raises(InputError, match="takes the image columns in the order T1, T2"):
        predict("m", "u.csv", "q.csv", image_column=["T2", "T1"])
    write_scan(Path("t2/0.nii"), np.ones((4, 4, 4)), np.eye(4) + 99 * np.eye(4, k=3))
    (failure,) = predict("m", "u.csv", "p.csv").failures
    assert "0.nii lies elsewhere in the world" in failure


def test_fine_tuning_keeps_the_features_and_renews_the_head(model, capsys):
    frozen = {"training": {"learning_rate": 1e-12, "epochs": 1}, "augmentation": []}
    train("t.csv", "m", weights=model, config=frozen, progress=True, **COLUMNS)
    assert f"Loaded 4 of 5 layers from {model}; new: head" in capsys.readouterr().err
    before, after = (load_file(folder / "weights.safetensors") for folder in (model, Path("m")))
    torch.testing.assert_close(after["features.0.weight"], before["features.0.weight"])
    assert not torch.allclose(after["head.weight"], before["head.weight"], atol=0.01)
    assert read_config("m/config.yaml").preprocessing == CONFIG["preprocessing"]
    assert evaluate("m", "t.csv", "e", **COLUMNS).metrics["overlap"]["scans"] == 4  # The first model learned from them.
    with pytest.raises(InputError, match="pass the same --weights"):
        train("t.csv", "m", resume=True, **COLUMNS)
    torch.save(SmallConvNet().state_dict(), "other.pt")
    with pytest.raises(InputError, match=r"other\.pt fits only 0 of SmallConvNet's 5 layers"):
        train("t.csv", "n", weights="other.pt", config=QUICK, **COLUMNS)
    with pytest.raises(InputError, match="the config must name its network"):
        train("t.csv", "n", weights="other.pt", **COLUMNS)


@pytest.mark.parametrize("shortcut", ["A", "B"])
def test_a_checkpoint_in_medicalnets_layout_needs_no_config(shortcut):
    options = {"conv1_t_stride": 2, "bias_downsample": False, "feed_forward": False, "widen_factor": 0.125}
    source = resnet10(n_input_channels=1, shortcut_type=shortcut, **options).eval()
    weights = source.state_dict() | {"conv_seg.0.weight": torch.ones(3)}
    torch.save({"state_dict": {f"module.{name}": value for name, value in weights.items()}}, "resnet_10.pth")
    start = Start(Path("resnet_10.pth"), trust=False)
    model = ScanModel(read_config(CONFIG | {"classes": list("abc"), "network": start.network(3)}), trust=False)
    assert start.load_into(model).endswith("; new: fc")
    images = torch.rand(1, 1, 16, 16, 16)
    torch.testing.assert_close(model.network(images), model.network.fc(source(images)))


def test_losses_are_those_of_torch_and_of_the_paper():
    logits, labels = (
        torch.randn(8, 3, generator=torch.Generator().manual_seed(0)),
        torch.tensor([0, 0, 0, 0, 0, 1, 1, 2]),
    )
    weighted = torch.nn.functional.cross_entropy(logits, labels, 1 / labels.bincount())
    torch.testing.assert_close(loss_for("weighted_cross_entropy", labels.tolist())(logits, labels), weighted)
    true = logits.softmax(1)[range(8), labels]
    torch.testing.assert_close(loss_for("focal", [0, 1])(logits, labels), -((1 - true) ** 2 * true.log()).mean())


def test_patience_ends_a_run_for_good_and_the_config_chooses_the_loss():
    network = {"_target_": "tests.classification.scans_for_tests.linear_network"}
    loss = {"_target_": "torch.nn.CrossEntropyLoss", "label_smoothing": 0.1}
    settings = {"epochs": 30, "learning_rate": 1e-30, "weight_decay": 0, "patience": 2, "loss": loss}
    config = QUICK | {"network": network, "training": settings}
    for _ in range(2):
        assert train("t.csv", "m", config=config, resume=True, **COLUMNS).metrics["epoch"] == 1
        assert torch.load("m.run/resume.pt", weights_only=True)["epoch"] == 3


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"handlers": {"_target_": "EarlyStopHandler"}}, {}, "remove it and set training.patience"),
        ({"handlers": {"_target_": "monai.handlers.CheckpointLoader"}}, {}, "remove it and pass --weights"),
        ({"training": {"loss": "dice"}}, {}, "training.loss should be cross_entropy, .* not 'dice'"),
        ({"training": {"loss": {"_target_": "torch.nn.BCELoss"}}}, {}, "training.loss must make one number"),
        ({}, {"threshold": "best"}, "threshold should be youden, or a wanted sensitivity"),
        ({}, {"threshold": "90"}, "threshold should be less than or equal to 1"),
        (
            {"classes": ["AD", "CN", "MCI"], "network": NETWORK},
            {"positive_class": "AD"},
            "for two classes, and there are 3",
        ),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_is_written(change, options, message):
    with pytest.raises(InputError, match=message):
        train("t.csv", "m", config=QUICK | change, **options, **COLUMNS)
    assert not Path("m").exists()
