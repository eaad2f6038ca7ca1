"""Packed results folders against the masks that nnunetv2 gave, and what is refused."""

import csv
import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
import yaml
from monai.data import MetaTensor
from safetensors.torch import load_file
from scipy import ndimage
from scipy.spatial.transform import Rotation

from monai_ext import evaluate, pack_nnunet, predict, train
from monai_ext.errors import InputError
from monai_ext.inferers import NnUNetInferer
from monai_ext.io import read_scan
from monai_ext.models.backends.winograd import WinogradNetwork
from monai_ext.segmentation.inference import late_head
from monai_ext.segmentation.inference.cost import cost_of
from monai_ext.transforms import NnUNetPreprocessd
from tests.importers.nnunet_cases import FROZEN, FROZEN_SEEDS, write_case

pytestmark = pytest.mark.filterwarnings("ignore:the preprocessing does not orient")
TIES = 0.002  # Of the voxels. These networks are untrained, so nnU-Net's 16 bits decide some.
CHECKPOINT = Path("results/fold_0/checkpoint_final.pth")


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    shutil.unpack_archive(FROZEN, folder := tmp_path_factory.mktemp("frozen"))
    return folder


@pytest.fixture
def case(frozen, tmp_path, monkeypatch):
    """Work in a copy of a frozen case."""

    def enter(seed):
        monkeypatch.chdir(shutil.copytree(frozen / str(seed), tmp_path / str(seed)))

    return enter


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


def mask_of(folder, name="scan0"):
    (path,) = Path(folder).glob(f"{name}*.nii.gz")
    return voxels(path)


def check_masks(folder):
    for path in Path("masks").iterdir():
        assert np.mean(mask_of(folder, path.name[:5]) != voxels(path)) <= TIES


def edit(path, change):
    is_json = Path(path).suffix == ".json"
    data = json.loads(Path(path).read_text()) if is_json else torch.load(path)
    change(data)
    Path(path).write_text(json.dumps(data)) if is_json else torch.save(data, path)


def edit_config(**sections):
    path = Path("model/config.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | sections))


@pytest.mark.parametrize("seed", FROZEN_SEEDS)
def test_the_masks_are_nnunets(case, seed):
    case(seed)
    done = predict(pack_nnunet("results", "model"), "scans", "ours", backend="torch" if seed in (6, 8) else "auto")
    assert (done.failures, done.backend) == ((), "torch" if seed in (6, 8) else "winograd")
    assert np.mean(mask_of("masks") > 0) > 10 * TIES
    check_masks("ours")


@pytest.mark.skipif(not find_spec("nnunetv2"), reason="nnunetv2 is not installed")
@pytest.mark.parametrize("seed", range(100, 110))
def test_the_masks_are_those_of_the_installed_nnunet(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(write_case(seed, tmp_path / "case"))
    predict(pack_nnunet("results", "model"), "scans", "ours")
    check_masks("ours")


def test_another_format_or_axis_order_gets_the_same_mask_in_the_world(case):
    case(1)  # It reorients.
    image = sitk.DICOMOrient(sitk.ReadImage("scans/scan0_0000.nii.gz"), "PIL")
    sitk.WriteImage(image, "turned.nrrd")
    predict(pack_nnunet("results", "model"), "turned.nrrd", "ours")
    ours, theirs = (nibabel.as_closest_canonical(nibabel.load(p)) for p in ("ours/turned.nii.gz", "masks/scan0.nii.gz"))
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-4)
    assert np.mean(ours.get_fdata() != theirs.get_fdata()) <= TIES


@pytest.mark.parametrize("seed", [0, 3])
def test_the_inferer_and_the_inverse_give_those_masks_by_themselves(case, seed):
    case(seed)
    pack_nnunet("results", "model")
    steps = [{"_target_": "Invertd", "nearest_interp": False}, {"_target_": "AsDiscreted", "argmax": True}]
    edit_config(postprocessing=[step | {"keys": "pred"} for step in steps])
    predict("model", "scans", "ours")
    check_masks("ours")
    with pytest.raises(InputError, match="--skip-air needs"):
        predict("model", "scans", "others", skip_air=True)


def test_the_commands_say_what_folds_and_passes_cost_and_run_fewer(case, run, monkeypatch):
    case(0)
    for path in Path("results").glob("*/*.pth"):
        edit(path, lambda stored: stored.update(inference_allowed_mirroring_axes=(0, 1, 2)))
    status, out, _ = run("pack", "results", "--out", "model")
    assert not status
    assert "2 folds × 8 passes" in out
    assert "1/2 with --folds 1, 1/8 with --tta 1, 1/16 with both" in out
    assert "5 folds, or about 10 minutes for the first scan" in cost_of(5, 1, 120)
    assert sorted(path.name for path in Path("model").iterdir()) == ["config.yaml", "weights.safetensors"]

    calls, call = [], WinogradNetwork.__call__
    monkeypatch.setattr(WinogradNetwork, "__call__", lambda *given: calls.append(1) or call(*given))
    scan = "scans/scan0_0000.nii.gz"
    assert not run("predict", "model", scan, "--out", "one", "--folds", 1, "--tta", 1)[0]
    windows = len(calls)
    assert "2 folds × 8 passes" in run("predict", "model", scan, "--out", "all")[2]
    assert len(calls) == windows + 16 * windows + 2  # Two are timed.
    assert 0 < float(next(csv.DictReader(Path("all/volumes.csv").read_text().splitlines()))["agreement"]) < 1
    assert run("predict", "model", scan, "--out", "one", "--tta", 1)[0] == 2
    assert "--folds is 3, and the model has 2" in run("predict", "model", scan, "--out", "more", "--folds", 3)[2]

    for fold in (0, 1):
        assert not run("pack", "results", "--out", f"fold{fold}", "--fold", fold)[0]
        predict(f"fold{fold}", scan, f"masks{fold}", tta=1)
        assert np.array_equal(mask_of(f"masks{fold}"), mask_of("one")) == (fold == 0)


def test_evaluate_scores_the_same_masks_and_records_its_flags(case):
    case(2)  # It has regions and two channels.
    Path("scans").rename("imagesTs"), Path("masks").rename("labelsTs")
    metrics = evaluate(pack_nnunet("results", "model"), ".", "scores", folds=1).metrics
    assert list(metrics["per_class"]) == ["all", "core", "spot"]
    assert metrics["per_class"]["all"]["dice"] > 0.999
    assert (metrics["folds"], metrics["skip_air"]) == (1, False)
    with pytest.raises(InputError, match="--skip-air is for a model"):
        evaluate("labelsTs", ".", "others", skip_air=True)


@pytest.mark.parametrize("seed", [1, 6])
def test_windows_of_air_are_background_and_do_not_reach_the_network(case, seed, monkeypatch):
    case(seed)
    scan = np.full((90, 24, 24), 1, np.uint8)
    scan[:12] = np.random.default_rng(0).integers(100, 250, (12, 24, 24))
    nibabel.save(nibabel.Nifti1Image(scan, np.diag([2, 1, 1, 1])), "air.nii.gz")
    calls, call = [], WinogradNetwork.__call__
    monkeypatch.setattr(WinogradNetwork, "__call__", lambda *given: calls.append(1) or call(*given))
    predict(pack_nnunet("results", "model"), "air.nii.gz", "whole", tta=1)
    every = len(calls)
    predict("model", "air.nii.gz", "skipped", tta=1, skip_air=True)
    whole, skipped = mask_of("whole", "air"), mask_of("skipped", "air")
    assert len(calls) - every < every / 2
    assert whole[60:].any()
    assert not skipped[60:].any()
    assert np.array_equal(skipped[:10], whole[:10])


@pytest.mark.parametrize("seed", [1, 3])
def test_many_classes_get_the_same_mask_from_blended_features(case, seed, monkeypatch):
    case(seed)
    head = {"weight": torch.randn(70, 3, *[1] * (2 if seed == 3 else 3), generator=torch.manual_seed(0))}
    head = {f"decoder.seg_layers.1.{name}": values for name, values in (head | {"bias": torch.randn(70) / 9}).items()}
    edit(CHECKPOINT, lambda stored: stored["network_weights"].update(head))
    edit("results/dataset.json", lambda data: data["labels"].update({f"c{n}": n for n in range(3, 70)}))
    blocks, logits = [], WinogradNetwork.logits
    monkeypatch.setattr(WinogradNetwork, "logits", lambda *given: blocks.append(1) or logits(*given))
    monkeypatch.setattr(late_head, "_VOXELS_AT_ONCE", 1)
    for backend in ("torch", "auto"):
        predict(pack_nnunet("results", f"{backend}_model", fold=0), "scans", backend, tta=1, backend=backend)
    assert len(blocks) > 4
    for name in ("scan0", "scan1"):
        assert np.unique(mask_of("torch", name)).size > 3
        assert np.count_nonzero(mask_of("auto", name) != mask_of("torch", name)) <= 1


@pytest.mark.parametrize("seed", [0, 3])
def test_training_starts_from_the_first_fold_on_its_window(case, seed):
    case(seed)
    Path("scans").rename("imagesTr"), Path("masks").rename("labelsTr")
    shutil.copy("results/dataset.json", ".")
    config = {"training": {"epochs": 1, "steps_per_epoch": 2, "learning_rate": 1e-4, "precision": "fp32"}}
    train(".", "tuned", weights=pack_nnunet("results", "model"), config=config, workers=0)
    before, after = (yaml.safe_load(Path(name, "config.yaml").read_text()) for name in ("model", "tuned"))
    assert after["training"]["patch_size"] == [1, *before["inferer"]["roi_size"]][-3:]
    assert (after["network"], after["preprocessing"]) == (before["network"], before["preprocessing"])
    old, new = (load_file(f"{name}/weights.safetensors") for name in ("model", "tuned"))
    assert 0 < max((new[name] - old[f"members.0.{name}"]).abs().max() for name in new) < 0.01
    assert not predict("tuned", "imagesTr", "ours").failures


def configured(**changes):
    return lambda plans: plans["configurations"]["base"].update(changes)


def built(**changes):
    return lambda plans: plans["configurations"]["base"]["architecture"]["arch_kwargs"].update(changes)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("plans.json", configured(previous_stage="3d_lowres"), "plans.json: own is a cascade"),
        ("plans.json", configured(inherits_from="own"), "own inherits from itself"),
        ("plans.json", configured(preprocessor_name="Mine"), "its preprocessor_name is Mine"),
        ("plans.json", configured(normalization_schemes=["Mine"]), "its normalization scheme is Mine"),
        ("plans.json", configured(resampling_fn_data="resample_torch"), "its resampling_fn_data is resample_torch"),
        ("plans.json", configured(resampling_fn_probabilities_kwargs={"order": 3}), "plans.json: .*order 0 or 1"),
        ("plans.json", configured(spacing=[1, 0, 1]), "plans.json: .*is no spacing"),
        ("plans.json", configured(patch_size=[12, 12, 13]), r"plans.json: .*13.* needs multiples of"),
        ("plans.json", configured(architecture={"network_class_name": "my.PlainConvUNet"}), "network is my.Plain"),
        ("plans.json", built(nonlin="torch.nn.GELU"), "its nonlin is GELU"),
        ("plans.json", built(nonlin_first=True), "has nonlin_first: True"),
        ("plans.json", built(features_per_stage=[3, 4, 5]), r"final.pth does not fit .*plans.json.* has shape"),
        ("plans.json", lambda plans: plans.update(image_reader_writer="Tiff3DIO"), "is Tiff3DIO"),
        ("plans.json", lambda plans: plans.pop("transpose_forward"), "plans.json .* has no transpose_forward"),
        ("plans.json", lambda plans: plans["configurations"].pop("own"), "no configuration own, only base"),
        ("dataset.json", lambda data: data["channel_names"].update({"1": "PET"}), "dataset.json has 2 channel_names"),
        ("dataset.json", lambda data: data["labels"].update(c=3), "does not fit .* dataset.json: head.weight"),
        ("dataset.json", lambda data: data["labels"].update(b=4), r"dataset.json has the labels \[0, 1, 4\]"),
        ("dataset.json", lambda data: data.pop("labels"), "dataset.json has no labels"),
        ("fold_1/checkpoint_final.pth", lambda data: data.update(trainer_name="B"), "fold_1.* has the trainer B"),
        ("fold_1/checkpoint_final.pth", lambda data: data.pop("init_args"), "fold_1.* it has no init_args"),
        ("fold_0/checkpoint_final.pth", lambda data: data.update(hook=shutil.rmtree), "fold_0.* holds code"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(case, file, change, message):
    case(0)
    edit(Path("results", file), change)
    with pytest.raises(InputError, match=message):
        pack_nnunet("results", "model")
    assert not Path("model/config.yaml").exists()


def test_a_missing_fold_is_named_with_the_ways_on(case, run):
    case(0)
    Path("results/fold_1/checkpoint_final.pth").rename("results/fold_1/checkpoint_best.pth")
    status, _, errors = run("pack", "results", "--out", "model")
    assert status == 2
    assert (
        "fold_1/checkpoint_final.pth does not exist; choose among the folds 0 with --fold, or pass --weights" in errors
    )
    assert "fold_4" in run("pack", "results", "--out", "model", "--fold", 4)[2]
    assert "pack results with --fold 0" in run("pack", "results/fold_0", "--out", "model")[2]
    assert "--key is not for nnU-Net" in run("pack", "results", "--out", "model", "--key", "a")[2]
    assert not run("pack", ".", "--out", "model", "--fold", 1, "--weights", "checkpoint_best.pth")[0]
    shutil.rmtree("results/fold_1")
    Path("results/fold_0").rename("results/fold_all")
    assert not run("pack", "results", "--out", "other")[0]
    Path("results/dataset.json").unlink()
    assert "dataset.json does not exist" in run("pack", "results", "--out", "third")[2]


@pytest.mark.parametrize(
    ("name", "is_known"),
    [
        ("nnUNetTrainer_4000epochs_NoMirroring", True),
        ("nnUNetTrainerDiceTopK10Loss_2000epochs", True),
        ("nnUNet_Primus_M_Trainer", False),
        ("nnUNetTrainerUMambaBot", False),
    ],
)
def test_a_custom_trainer_needs_the_users_word(case, name, is_known):
    case(1)
    log = {"_best_ema": np.float64(0.5), "logging": {"dice": [[np.float32(0.5)]]}}
    edit(CHECKPOINT, lambda stored: stored.update(log, trainer_name=name))
    if not is_known:
        with pytest.raises(InputError, match=f"the trainer {name} may build its own network"):
            pack_nnunet("results", "model")
    assert pack_nnunet("results", "model", trainer=None if is_known else "nnUNetTrainer").is_dir()


def test_the_batch_norm_trainer_overrules_its_plans(case):
    case(7)
    edit("results/plans.json", built(norm_op="torch.nn.InstanceNorm3d"))
    edit(CHECKPOINT, lambda stored: stored.update(trainer_name="nnUNetTrainerBN"))
    predict(pack_nnunet("results", "model"), "scans", "ours")
    check_masks("ours")


def test_a_wrong_number_of_files_is_refused_before_any_scan_is_read(case):
    case(2)
    Path("scans/scan1_0001.nii.gz").unlink()
    with pytest.raises(InputError, match=r"scan1_0000.nii.gz: the model takes 2 channel"):
        predict(pack_nnunet("results", "model"), "scans", "ours")
    assert not list(Path().glob("ours/*.gz"))
    case(1)
    shutil.copy("scans/scan0_0000.nii.gz", "scans/scan0_0001.nii.gz")
    with pytest.raises(InputError, match=r"scan0_0001.nii.gz is named as a further channel"):
        predict(pack_nnunet("results", "model"), "scans", "ours")
    Path("list.csv").write_text("image\nscans/scan0_0000.nii.gz\nscans/scan0_0001.nii.gz\n")
    assert predict("model", "list.csv", "ours", tta=1).count == 2


@pytest.mark.parametrize("seed", range(4))
def test_preprocessing_is_scipys_spline_and_keeps_each_voxels_place(seed):
    random = np.random.default_rng(seed)
    values, axes = np.pad(random.uniform(1, 2, random.integers(5, 90, 3)), 2), random.permutation(3).tolist()
    image = MetaTensor(values[None], affine=np.diag([*random.uniform(1, 2, 3), 1]))
    result = NnUNetPreprocessd("image", random.uniform(1, 2, 3), [{"scheme": "none"}], axes)({"image": image})["image"]
    matrix = np.linalg.solve(image.affine.numpy(), result.affine.numpy())
    places = nibabel.affines.apply_affine(matrix, np.indices(result.shape[1:]).reshape(3, -1).T).T
    inside = values[2:-2, 2:-2, 2:-2]
    expected = ndimage.map_coordinates(inside, places - 2, mode="nearest").clip(inside.min(), inside.max())
    np.testing.assert_allclose(result.numpy().ravel(), expected, atol=1e-5)


def test_an_oblique_scan_is_rounded_by_its_headers_spacing(tmp_path):
    """Half of 7 slices is 4, but an oblique affine makes it 3.4999999 about half the time."""
    for seed in range(8):
        affine = nibabel.affines.from_matvec(Rotation.random(random_state=seed).as_matrix() * 1.5)
        nibabel.save(nibabel.Nifti1Image(np.ones((7, 7, 7), np.uint8), affine), tmp_path / "scan.nii")
        step = NnUNetPreprocessd("image", (3, 3, 3), [{"scheme": "none"}])
        assert step({"image": read_scan(tmp_path / "scan.nii")})["image"].shape == (1, 4, 4, 4)


def test_wrong_arguments_and_scans_are_named():
    image = MetaTensor(torch.full((1, 4, 4, 4), 300.0))
    for settings, given, message in [
        ({"normalisation": [{"scheme": "rgb"}]}, image, "colours from 0 to 255"),
        ({"normalisation": [{"scheme": "none"}] * 2}, image, "it has 1 channel"),
        ({"normalisation": [{"scheme": "none"}]}, image[0], "needs 'image' as a 3D image"),
        ({"normalisation": [{"scheme": "z"}]}, image, "scheme is 'z'"),
    ]:
        with pytest.raises(InputError, match=message):
            NnUNetPreprocessd("image", (1, 1, 1), **settings)({"image": given})
    with pytest.raises(InputError, match="2 or 3 lengths"):
        NnUNetInferer([8])
