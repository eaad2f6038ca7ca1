import shutil
from collections import Counter

import numpy as np
import pytest
import torch
import yaml
from ignite.engine import Events
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_ext import registry
from monai_ext.classification import evaluate, predict, train
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.models.config import ModelConfig, TrainingSettings
from monai_ext.tasks import defaults
from monai_ext.tasks.default_inputs import default_inputs
from monai_ext.tasks.training import Training
from monai_ext.training import prepared
from tests.classification.scans_for_tests import CONFIG, PREPROCESSING, probabilities, write_scan, write_sides
from tests.cohort.reading import labelled_samples


class Watcher:
    """A handler that keeps each batch's labels, and interrupts the run at an iteration."""

    stop_at = None
    labels: list

    def attach(self, engine):
        Watcher.labels = []
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine):
        Watcher.labels += engine.state.batch["label"].tolist()
        if engine.state.iteration == Watcher.stop_at:
            raise KeyboardInterrupt


WATCHED = {**CONFIG, "handlers": [{"_target_": f"{__name__}.Watcher"}]}


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def events(folder, part="train"):
    return EventAccumulator(f"{folder}.run/logs/{part}").Reload()


def test_learns_with_no_config(tmp_path, sides):
    done = train(sides, tmp_path / "m", epochs=20)
    scored = evaluate(done.out, write_sides(tmp_path / "new", 6, seed=1), tmp_path / "e")

    assert (done.count, done.metrics["count"], scored.metrics["accuracy"]) == (16, 4, 1)
    stored = yaml.safe_load((done.out / "config.yaml").read_text())
    assert stored["classes"] == ["left", "right"]
    assert [step["_target_"] for step in stored["preprocessing"]] == ["Orientationd", "Resized", "NormalizeIntensityd"]
    assert (stored["network"]["pool_every_layer"], stored["augmentation"][0]["prob"]) == (True, 0.8)
    assert [point.step for point in events(done.out).Scalars("loss")] == list(range(1, 41))
    assert [point.step for point in events(done.out).Images("overlay")][-1] == 20
    assert [point.step for point in events(done.out, "val").Images("worst/1")][-1] == 20


def test_one_seed_gives_one_model_and_the_stored_config_repeats_it(tmp_path, sides, monkeypatch):
    before = torch.get_rng_state()
    first = train(sides, tmp_path / "a", epochs=2, seed=5).out
    assert torch.equal(torch.get_rng_state(), before)
    monkeypatch.setattr(prepared, "_CACHE_BYTES", 20_000)  # Most scans are now read again for each batch.
    assert weights(train(sides, tmp_path / "b", config=first / "config.yaml").out) == weights(first)
    assert weights(train(sides, tmp_path / "c", epochs=2, seed=6).out) != weights(first)


@pytest.mark.parametrize(
    ("sections", "keeps_best"),
    [
        ({}, False),
        ({"training": {"patience": 8}}, True),
        ({"network": {"_target_": "tests.classification.scans_for_tests.linear_network"}}, True),
    ],
)
def test_our_network_keeps_its_last_epoch_and_any_other_or_patience_the_best(tmp_path, sections, keeps_best):
    """The validation scans are nearly the training scans with the other label, so learning lowers their AUC."""
    random = np.random.default_rng(0)
    images = np.tile(random.random((20, 8, 8, 8)), (2, 1, 1, 1)) + random.normal(0, 0.01, (40, 8, 8, 8))
    labels = np.concatenate([np.arange(20) % 2, 1 - np.arange(20) % 2])
    splits = {"train_images": images[:20], "train_labels": labels[:20]}
    np.savez(tmp_path / "noise.npz", **splits, val_images=images[20:], val_labels=labels[20:])
    np.savez(tmp_path / "val.npz", val_images=images[20:])

    done = train(tmp_path / "noise.npz", tmp_path / "m", config=CONFIG | {"augmentation": []} | sections, epochs=8)
    predict(done.out, tmp_path / "val.npz", tmp_path / "p.csv", trust=True)

    curve = [point.value for point in events(done.out).Scalars("val_auc")]
    kept = max(curve) if keeps_best else curve[-1]
    assert curve[-1] < max(curve)
    assert kept == pytest.approx(done.metrics["auc"])
    assert roc_auc_score(labels[20:], probabilities(tmp_path / "p.csv")[:, 1]) == pytest.approx(kept)


@pytest.mark.parametrize("stop_at", [1, 5])
def test_resumed_run_equals_an_unbroken_one(tmp_path, sides, monkeypatch, stop_at):
    whole = train(sides, tmp_path / "whole", config=WATCHED, epochs=4, seed=3).out
    out = tmp_path / "broken"
    with monkeypatch.context() as patch:
        patch.setattr(Watcher, "stop_at", stop_at)
        with pytest.raises(KeyboardInterrupt):
            train(sides, out, config=WATCHED, epochs=4, seed=3, resume=True)
    with pytest.raises(InputError, match="training has not finished"):
        predict(out, sides, tmp_path / "p.csv")
    with pytest.raises(InputError, match=r"Watcher .*--trust"):
        train(sides, out, resume=True)

    train(sides, out, resume=True, trust=True)

    assert len(Watcher.labels) == 16 * (4 - stop_at // 2)
    assert weights(out) == weights(whole)
    last = [torch.load(f"{folder}.run/resume.pt", weights_only=True)["network"] for folder in (out, whole)]
    torch.testing.assert_close(*last, rtol=0, atol=0)
    curves = [[(point.step, point.value) for point in events(folder).Scalars("loss")] for folder in (out, whole)]
    assert curves[0] == curves[1]


def test_resume_extends_a_run_and_refuses_another(tmp_path, sides):
    out = train(sides, tmp_path / "m", config=CONFIG, epochs=2).out
    done = weights(out)
    assert weights(train(sides, out, resume=True).out) == done
    with pytest.raises(InputError, match=r"training\.seed was 0 and is now 1"):
        train(sides, out, resume=True, seed=1)
    with pytest.raises(InputError, match="other scans"):
        train(write_sides(tmp_path / "other", 5), out, resume=True)
    with pytest.raises(InputError, match="to epoch 1: it has done 2"):
        train(sides, out, resume=True, epochs=1)
    train(sides, out, resume=True, epochs=3)
    assert [point.step for point in events(out).Scalars("val_loss")] == [1, 2, 3]


def test_bad_scans_are_left_out_by_name(tmp_path, sides):
    data = shutil.copytree(sides, tmp_path / "data")
    (data / "left" / "cut.nii.gz").write_bytes((data / "left" / "0.nii.gz").read_bytes()[:999])
    write_scan(data / "left" / "nan.nii", np.full((10, 10, 10), np.nan))
    write_scan(data / "right" / "two.nii", np.arange(2000).reshape(10, 10, 10, 2))

    with pytest.warns(UserWarning, match="leaving out"):
        done = train(data, tmp_path / "m", val=write_sides(tmp_path / "val", 2, seed=1), epochs=1)

    assert (done.count, done.metrics["count"]) == (20, 4)
    for failure, parts in zip(done.failures, ["cut truncated", "nan NaN", "two channel"], strict=True):
        assert all(part in failure for part in parts.split())


def test_rare_class_is_drawn_as_often(tmp_path, sides):
    data = shutil.copytree(sides, tmp_path / "data")
    for number in range(3, 10):
        (data / "right" / f"{number}.nii.gz").unlink()
    train(data, tmp_path / "m", config=WATCHED, epochs=2)
    assert Counter(Watcher.labels) == {0: 16, 1: 16}


def test_folder_is_replaced_only_on_request(tmp_path, sides, model):
    out = shutil.copytree(model, tmp_path / "m")
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"is not empty.*--overwrite"):
        train(sides, out, config=CONFIG, epochs=1)
    assert weights(out) == weights(model)
    train(sides, out, config=CONFIG, epochs=1, overwrite=True)
    assert load_file(out / "weights.safetensors")["features.1.num_batches_tracked"] == 2
    assert len(events(out).Scalars("val_loss")) == 1
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ["left", "right", "both"]}, "no training scan of the class 'both'"),
        ({"network": {"_target_": "SmallConvNet", "out_channels": 3}}, "has 3 output.*classes lists 2"),
        ({"network": {"_target_": "SmallConvNet", "in_channels": 4}}, "the network takes 4"),
        ({"augmentation": [{"_target_": "RandAfined"}]}, "did you mean RandAffined"),
        ({"augmentation": [{"_target_": "Flipd", "keys": "image", "spatial_axis": 7}]}, "Flipd in augmentation failed"),
        ({"handlers": PREPROCESSING[2:]}, "ScaleIntensityd in handlers is not a handler"),
        ({"preprocessing": []}, r"has shape .* and .*odd\.nii has shape \(1, 5, 6, 7\)"),
    ],
)
def test_mistakes_show_before_anything_is_written(tmp_path, sides, change, message):
    data = write_sides(tmp_path / "data", 2, seed=1)
    write_scan(data / "right" / "odd.nii", np.arange(210).reshape(5, 6, 7))
    with pytest.raises(InputError, match=message):
        train(data, tmp_path / "m", val=sides, config={**CONFIG, **change})
    assert not list(tmp_path.glob("m*"))


def test_validating_on_training_scans_is_refused(tmp_path, sides):
    with pytest.raises(InputError, match=r"has the split 'train' in .* and 'val'"):
        train(sides, tmp_path / "m", val=sides)


def test_data_with_no_train_split(tmp_path):
    write_sides(tmp_path / "data" / "val", 2)
    with pytest.raises(InputError, match="data has splits, but no train split"):
        train(tmp_path / "data", tmp_path / "m")


def test_divergence_names_the_remedy(tmp_path, sides):
    with pytest.raises(InputError, match=r"diverged in epoch \d+.*learning_rate"):
        train(sides, tmp_path / "m", config={**CONFIG, "training": {"learning_rate": 1e30, "epochs": 3}})


def test_default_size_follows_the_anatomy_not_the_storage(tmp_path):
    sagittal = np.array([[0, 0, 6, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]], dtype=float)
    write_scan(tmp_path / "a" / "ct.nii", np.random.default_rng(0).uniform(-1024, 900, (240, 120, 20)), sagittal)
    _, resize, window = default_inputs(ModelConfig(), labelled_samples(tmp_path, []), False)["preprocessing"]
    across, forward, up = resize["spatial_size"]
    assert across == 20
    assert forward / up == pytest.approx(2, abs=0.03)
    assert 0.95 < across * forward * up / 64**3 <= 1
    assert (window["a_min"], window["a_max"]) == (-1000, pytest.approx(891, abs=5))


@pytest.mark.parametrize("size", [(64, 64, 64), (20, 160, 80), (96, 96, 96)])
def test_the_default_network_sees_every_voxel_of_a_large_scan(size):
    torch.manual_seed(0)
    section = defaults.default_network(1, size, 2)
    network, image = registry.build(section).eval(), torch.rand(1, 1, *size, requires_grad=True)
    assert max(network.features(image).shape[2:]) < 6
    assert torch.autograd.grad(network(image).sum(), image)[0].count_nonzero() > 0.99 * image.numel()


@pytest.mark.parametrize(
    ("network", "length", "count", "epochs", "batch"),
    [
        ("SmallConvNet", 28, 1000, 32, 16),
        ("SmallConvNet", 64, 1000, 14, 8),
        ("SmallConvNet", 64, 100, 60, 8),
        ("DenseNet121", 64, 1000, 32, 16),
    ],
)
def test_only_our_network_on_many_large_scans_gets_a_shorter_run(network, length, count, epochs, batch):
    chosen = defaults.completed_training(TrainingSettings(), count, {"_target_": network}, [length] * 3, 60)
    assert (chosen.epochs, chosen.batch_size) == (epochs, batch)


@pytest.mark.parametrize("steps", [1, 2, 10, 999])
def test_every_step_learns_and_the_rate_peaks_once(steps):
    shares = np.array([Training.rate_share(step, steps) for step in range(1, steps + 1)])
    peak = shares.argmax()
    assert 0 < shares.min() <= shares.max() == 1
    assert (np.diff(shares[: peak + 1]) > 0).all()
    assert (np.diff(shares[peak:]) < 0).all()


@pytest.mark.filterwarnings("error:.*rotates in voxels")
def test_thick_slices_are_augmented_in_millimetres(tmp_path):
    for number, voxels in enumerate(np.random.default_rng(0).random((10, 12, 12, 4))):
        write_scan(tmp_path / "data" / "ab"[number % 2] / f"{number}.nii", voxels, np.diag([1.0, 1, 5, 1]))
    (step,) = yaml.safe_load((train(tmp_path / "data", tmp_path / "m", epochs=1).out / "config.yaml").read_text())[
        "augmentation"
    ]
    assert (step["_target_"], step["translate_range"]) == ("RandWarpd", [0.7, 0.7, 1.2])


@pytest.mark.parametrize(("dtype", "top", "expected"), [(np.float32, 0.7, 1), (np.uint8, 200, 255)])
def test_a_scale_that_all_scans_share_is_kept(dtype, top, expected):
    scans = [Sample("a", np.random.default_rng(0).uniform(0, top, (6, 6, 6)).astype(dtype))]
    scaling = default_inputs(ModelConfig(), scans, False)["preprocessing"][-1]
    assert (scaling["_target_"], scaling["a_min"], scaling["a_max"]) == ("ScaleIntensityRanged", 0, expected)
