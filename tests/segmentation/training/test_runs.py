"""Whole runs, from a folder or a table to masks."""

import json
import shutil

import nibabel
import numpy as np
import pytest
from ignite.engine import Events
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_ext import evaluate, predict, train
from monai_ext.errors import InputError
from monai_ext.training import budget, prepared, session
from tests.classification.scans_for_tests import read_rows
from tests.segmentation.training.phantoms import QUICK, config_of, phantom, weights, write_folder

pytestmark = pytest.mark.filterwarnings("error:cannot ")
LEARNS = {"training": {"epochs": 1, "steps_per_epoch": 60}}


class Interrupter:
    step = None

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine):
        if engine.state.iteration == Interrupter.step:
            raise KeyboardInterrupt


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_the_command_learns_values_with_gaps_and_says_what_it_chose(tmp_path, balls, run):
    (tmp_path / "c.json").write_text(json.dumps(LEARNS))
    status, out, said = run("train", balls, "--out", tmp_path / "m", "--config", tmp_path / "c.json")

    assert status == 0, said
    for words in ("Classes: 5, 300", "1.5 × 1.5 × 1.5", "standardised", "3D SmallUNet", "Mirroring", "Expect about"):
        assert words in said
    assert "on 1 validation scan." in out
    assert sorted(path.name for path in (tmp_path / "m").iterdir()) == ["config.yaml", "weights.safetensors"]
    assert str(balls) not in (tmp_path / "m/config.yaml").read_text()
    assert any("volume" in tag for tag in EventAccumulator(f"{tmp_path}/m.run/logs/val").Reload().Tags()["tensors"])

    scan, truth = phantom(100, values=(5, 300))
    scan.to_filename(tmp_path / "new.nii.gz")
    predict(tmp_path / "m", tmp_path / "new.nii.gz", tmp_path / "p")
    mask = nibabel.load(tmp_path / "p/new.nii.gz")
    np.testing.assert_allclose(mask.affine, scan.affine)
    assert min(dice(mask.get_fdata() == value, truth.get_fdata() == value) for value in (5, 300)) > 0.8
    with pytest.warns(UserWarning, match="learned from 6 of these 6"):
        evaluate(tmp_path / "m", balls, tmp_path / "e")


def test_regions_are_learned_where_half_of_each_mask_is_ignored(tmp_path):
    def hide(number, values):
        values[(slice(None),) * (number % 3) + (slice(8),)] = 3

    labels = {"background": 0, "whole": [1, 2], "core": 2, "ignore": 3}
    description = {"labels": labels, "regions_class_order": [1, 2]}
    done = train(write_folder(tmp_path / "d", 6, description, hide), tmp_path / "m", config=LEARNS)
    scored = evaluate(
        done.out, write_folder(tmp_path / "new", 3, description, shape=(18, 18, 16)), tmp_path / "e"
    ).metrics

    assert config_of(done.out)["network"]["out_channels"] == 2
    assert min(scored["per_class"][name]["dice"] for name in ("whole", "core")) > 0.75


def test_a_tiny_lesion_is_learned_among_empty_masks(tmp_path, undrawn):
    for number in range(8):
        mask, random = np.zeros((24, 24, 24), np.uint8), np.random.default_rng(number)
        mask[tuple(slice(start, start + 2) for start in random.integers(0, 22, 3))] = number % 4 > 0
        for kind, voxels in ("images", mask + random.normal(0, 0.1, mask.shape)), ("labels", mask):
            (tmp_path / kind).mkdir(exist_ok=True)
            nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(tmp_path / kind / f"{number}.nii")
    assert train(tmp_path, tmp_path / "m", config={"training": QUICK | {"steps_per_epoch": 120}}).metrics["dice"] > 0.8


def test_very_thick_slices_get_a_2d_network_and_a_ct_channel_its_window(tmp_path, undrawn):
    rows = ["mr,ct,label"]
    for number in range(6):
        scan, mask = phantom(number, shape=(24, 5, 24), spacing=(1, 9, 1))
        ct = nibabel.Nifti1Image(np.where(scan.get_fdata() < 0, -1000, 40 * scan.get_fdata()), scan.affine)
        for kind, image in (("mr", scan), ("ct", ct), ("label", mask)):
            image.to_filename(tmp_path / f"{kind}{number}.nii")
        rows.append(f"mr{number}.nii,ct{number}.nii,label{number}.nii")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    done = train(tmp_path / "t.csv", tmp_path / "m", image_column=["mr", "ct"], config=LEARNS)

    config = config_of(done.out)
    (_, spacing, scaling), network = config["preprocessing"], config["network"]
    assert (network["spatial_dims"], network["in_channels"], config["training"]["patch_size"]) == (2, 2, [24, 1, 24])
    assert spacing["pixdim"] == [1, -1, 1]
    assert scaling["windows"][0] is None
    assert -1000 < scaling["windows"][1][0] < 40 < 80 < scaling["windows"][1][1]
    assert done.metrics["dice"] > 0.8


def test_a_budget_is_stored_as_steps_so_the_run_repeats_and_resumes(tmp_path, balls, undrawn, monkeypatch):
    def pace_of(fit, workers, _):
        assert min(budget.pace_of(fit, workers, None)) > 0
        return budget.Pace(step=100, scan=0)

    monkeypatch.setattr(session, "pace_of", pace_of)
    monkeypatch.setattr("monai_ext.segmentation.training.plan._STEPS_PER_EPOCH", 2)
    monkeypatch.setattr("monai_ext.segmentation.training.plan.TRAINED_PER_WATCHED", 1)
    first = train(balls, tmp_path / "a", minutes=12).out
    assert (config_of(first)["training"]["epochs"], config_of(first)["training"]["steps_per_epoch"]) == (3, 2)

    config = config_of(first) | {"handlers": [{"_target_": f"{__name__}.Interrupter"}]}
    monkeypatch.setattr(Interrupter, "step", 5)
    with pytest.raises(KeyboardInterrupt):
        train(balls, tmp_path / "b", config=config)
    monkeypatch.setattr(Interrupter, "step", None)
    again = {"resume": True, "minutes": 1, "workers": 1, "config": {"handlers": [], "training": {"epochs": 9}}}
    assert weights(train(balls, tmp_path / "b", **again).out) == weights(first)


def test_scans_that_do_not_fit_in_memory_are_read_once_and_leave_nothing(tmp_path, undrawn, monkeypatch):
    data, config = write_folder(tmp_path / "d", 3, shape=(24, 24, 24)), {"training": QUICK | {"patch_size": [16] * 3}}
    config["inferer"] = {"_target_": "SimpleInferer"}
    monkeypatch.setattr("monai_ext.data._cache.cache_file._SMALL_FILE", 0)
    expected = weights(train(data, tmp_path / "a", config=config).out)
    made, original = [], prepared._Items.made
    monkeypatch.setattr(prepared._Items, "made", lambda *given: made.append(given[1]) or original(*given))
    monkeypatch.setattr(prepared, "_CACHE_BYTES", 0)
    monkeypatch.setattr("monai_ext.data.scratch._BYTES_LEFT_FREE", 0)

    assert weights(train(data, tmp_path / "b", config=config).out) == expected
    assert len(made) == 3
    assert not list((tmp_path / "b.run").glob(".preprocessed*"))
    monkeypatch.setattr("monai_ext.data.scratch._BYTES_LEFT_FREE", 2**62)
    with pytest.warns(UserWarning, match="no room for more scans"):
        assert weights(train(data, tmp_path / "c", config=config).out) == expected


def test_folds_give_an_ensemble_and_out_of_fold_scores_and_can_be_fine_tuned(tmp_path, balls, undrawn):
    done = train(balls, tmp_path / "m", folds=2, config={"training": {"epochs": 1, "steps_per_epoch": 25}})
    rows = read_rows(tmp_path / "m.run/out_of_fold.csv")
    assert sorted(row["fold"] for row in rows) == [*"111222"]
    assert np.mean([float(row[f"dice_{value}"]) for row in rows for value in (5, 300)]) == pytest.approx(
        done.metrics["dice"]
    )
    predict(done.out, balls / "imagesTr", tmp_path / "p")
    assert 0 < float(read_rows(tmp_path / "p/volumes.csv")[0]["agreement"]) <= 1

    other = write_folder(tmp_path / "d", 3, values=(1, 1))
    tuned = config_of(train(other, tmp_path / "t", weights=done.out, config={"training": QUICK}).out)
    assert tuned["network"] == config_of(done.out)["network"] | {"out_channels": 2}
    assert tuned["training"]["learning_rate"] < config_of(done.out)["training"]["learning_rate"]


def test_all_bad_input_is_named_at_once_and_the_earlier_model_stays(tmp_path, undrawn):
    def slip(number, values):
        values *= number != 7  # An empty mask is no fault.
        values[0, 0, 0] = 9 * (number == 0)

    data = write_folder(tmp_path / "d", 8, edit=slip)
    (data / "imagesTr/1_0000.nii.gz").write_bytes(b"no scan")
    (data / "labelsTr/2.nii.gz").write_bytes(b"no mask")
    shutil.copy(write_folder(tmp_path / "e", 1, shape=(9, 9, 9)) / "labelsTr/0.nii.gz", data / "labelsTr/3.nii.gz")
    (tmp_path / "m").mkdir()
    (tmp_path / "m/weights.safetensors").write_bytes(b"earlier")

    for description, count in (({}, 4), ({"labels": {"background": 0, "rim": 1, "core": 2, "cyst": 3}}, 5)):
        (data / "dataset.json").write_text(json.dumps(description))
        with pytest.raises(InputError, match=f"{count} fault") as error:
            train(data, tmp_path / "m", overwrite=True)
        for words in (
            "0.nii.gz holds the value 9",
            "1_0000.nii.gz",
            "labelsTr/2.nii.gz",
            "3.nii.gz is on another grid",
        ):
            assert words in str(error.value)
    assert f"the class 'cyst' (no mask of {data} has it" in str(error.value)
    assert weights(tmp_path / "m") == b"earlier"
    assert not (tmp_path / "m.run").exists()


BOTH = ["image", "label"]
BLURS = {"_target_": "RandRotated", "keys": BOTH, "prob": 1, "range_x": 1, "mode": "bilinear"}
FLAT = {"_target_": "SmallUNet", "spatial_dims": 2, "out_channels": 3}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"config": {"augmentation": {"_target_": "RandFlipd", "keys": "image"}}}, "RandFlipd .* label apart"),
        ({"config": {"augmentation": {"_target_": "RandGaussianNoised", "keys": BOTH}}}, "change the label's values"),
        ({"config": {"augmentation": BLURS}}, "blends the label's values"),
        (
            {"config": {"augmentation": {"_target_": "CenterSpatialCropd", "keys": BOTH, "roi_size": 8}}},
            "patch_size is",
        ),
        ({"config": {"network": {"_target_": "SmallUNet"}}}, "2 output channel.*lists 3"),
        ({"config": {"network": FLAT, "training": {"patch_size": [8, 8, 8]}}}, "patch_size needs a 1"),
        ({"config": {"labels": {"values": [0, 5, 300]}}}, "needs classes"),
        (
            {"config": {"labels": {"ignore": 300}, "training": {"loss": {"_target_": "monai.losses.DiceLoss"}}}},
            "ignore",
        ),
        ({"minutes": 1, "epochs": 1}, "pass one of them"),
        ({"minutes": float("nan")}, "minutes must be a positive number"),
    ],
)
def test_a_setting_that_would_give_a_wrong_model_is_refused(tmp_path, balls, settings, words):
    with pytest.raises(InputError, match=words):
        train(balls, tmp_path / "m", **settings)
    assert not list(tmp_path.iterdir())


def test_monais_network_loss_and_augmentation_can_replace_ours(tmp_path, balls, undrawn):
    network = {"_target_": "UNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 3}
    config = {
        "network": network | {"channels": [4, 8], "strides": [2]},
        "augmentation": {"_target_": "RandAffined", "keys": BOTH, "prob": 1, "rotate_range": 0.5},
        "training": QUICK | {"loss": {"_target_": "monai.losses.DiceCELoss", "to_onehot_y": True, "softmax": True}},
    }
    stored = config_of(train(balls, tmp_path / "m", config=config).out)
    assert stored["inferer"]["roi_size"] == [16, 16, 16]
    assert "mirror_axes" not in stored
