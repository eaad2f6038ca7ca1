"""Scores against MONAI's metrics, from every layout of data."""

import json
import shutil
from pathlib import Path

import monai.metrics
import nibabel
import numpy as np
import pytest
import torch
from monai.networks.nets import UNet
from scipy import stats

from monai_ext.errors import InputError
from monai_ext.segmentation import evaluate
from monai_ext.segmentation.evaluation.summary import summary_of
from tests.segmentation.cases import AFFINE, CLASSES, CONFIG, NETWORK, blobs, packed, rows_of, save, voxels_of


def tool_masks(folder, name="case{}.nii.gz"):
    for number in range(3):
        save(np.roll(blobs(number)[1], number + 1, 0), Path(folder, name.format(number)))
    return folder


def test_scores_are_monais(segmenter, cohort, run):
    status, said, _ = run("evaluate", segmenter, "data", "--out", "out", "--tolerance", 1.7)
    rows, metrics = rows_of(Path("out/cases.csv")), json.loads(Path("out/metrics.json").read_bytes())
    masks = [[Path("out", row["mask"]) for row in rows], sorted(Path("data/labels").iterdir())]
    pair = [torch.from_numpy(np.eye(4)[np.stack(list(map(voxels_of, paths)))]).movedim(-1, 1) for paths in masks]
    expected = {
        "dice": monai.metrics.compute_dice(*pair, include_background=False),
        "hd95": monai.metrics.compute_hausdorff_distance(*pair, percentile=95, spacing=[1.0, 0.8, 2.0]),
        "surface_dice": monai.metrics.compute_surface_dice(*pair, [1.7] * 3, spacing=[1.0, 0.8, 2.0]),
    }
    for measure, values in expected.items():
        found = [[float(row[f"{measure}_{name}"]) for name in CLASSES[1:]] for row in rows]
        np.testing.assert_allclose(found, values, rtol=1e-5)
        assert metrics["per_class"]["liver"][measure] == pytest.approx(values[:, 0].mean().item())
        assert metrics["intervals"][measure][0] < metrics[measure] < metrics["intervals"][measure][1]
    assert (status, said[:10]) == (0, f"Dice {expected['dice'].mean():.3f}")
    assert "these figures are too high" in said
    assert Path("out/report.html").read_text("utf-8").count("data:image/png") == 3


def test_every_layout_of_data_and_of_masks_gives_the_same_scores(cohort):
    expected = evaluate(tool_masks("tool"), "data", "plain", classes=CLASSES).metrics["per_class"]
    shutil.copytree("data/images", "msd/imagesTr")
    shutil.copytree("data/labels", "msd/labelsTr")
    Path("msd/imagesTr/._case0.nii.gz").touch()
    Path("msd/dataset.json").write_text(json.dumps({"labels": dict(enumerate(CLASSES))}))
    shutil.copytree("msd", "nnunet")
    shutil.copytree("data/labels", "nnunet/labelsTs")
    Path("nnunet/dataset.json").write_text(json.dumps({"labels": {name: n for n, name in enumerate(CLASSES)}}))
    table = ["Image;Label;Split", "images/absent.nii.gz;;train"]
    for number in range(3):
        save(blobs(number)[0], Path(f"nnunet/imagesTs/case{number}_0000.nii.gz"))
        table.append(f"images/case{number}.nii.gz;labels/case{number};test")
        turned = nibabel.load(f"tool/case{number}.nii.gz").as_reoriented([[2, -1], [0, 1], [1, -1]])
        save(np.asarray(turned.dataobj), Path(f"monai/case{number}/case{number}_seg.nii"), turned.affine)
    Path("data/list.csv").write_text("\n".join(table), "utf-8-sig")

    cases = [("tool", "msd", None), ("tool", "nnunet/dataset.json", "test"), ("monai", "data/list.csv", "test")]
    for number, (masks, data, split) in enumerate(cases):
        found = evaluate(masks, data, f"out{number}", classes=CLASSES if masks == "monai" else None).metrics
        assert (found["per_class"], found["split"]) == (expected, split)
    assert list(evaluate("tool", "data", "numbered").metrics["per_class"]) == ["1", "2", "3"]


def test_nnunets_channels_reach_the_network(cohort, tmp_path):
    arguments = NETWORK | {"in_channels": 2}
    model = packed(UNet(**arguments), tmp_path, network=CONFIG["network"] | arguments)
    image, labels = blobs(0)
    for name, voxels in {"imagesTr/a_0000": image, "imagesTr/a_0001": -image, "labelsTr/a": labels}.items():
        save(voxels, Path(f"nnunet/{name}.nii.gz"))
    save(np.stack([image, -image], -1), Path("stacked/images/a.nii.gz"))
    save(labels, Path("stacked/labels/a.nii.gz"))
    masks = [voxels_of(evaluate(model, data, f"{data}_out").out / "masks/a.nii.gz") for data in ("nnunet", "stacked")]
    assert np.array_equal(*masks)


def test_missing_classes_are_counted_and_hide_in_no_mean(cohort):
    for number, (absent, unlabelled) in enumerate([(1, 2), (3, 3), (0, 0)]):
        labels = blobs(number)[1]
        save(labels * (labels != absent), Path(f"tool/case{number}.nii.gz"))
        save(labels * (labels != unlabelled), Path(f"data/labels/case{number}.nii.gz"))
    done = evaluate("tool", "data", "out", classes=[*CLASSES, "<b>never"])
    first, second, _ = rows_of(Path("out/cases.csv"))
    diagonal = np.linalg.norm([36 * 1.0, 40 * 0.8, 14 * 2.0])
    assert (first["dice_liver"], second["dice_kidney"]) == ("0", "")
    assert [float(first["hd95_liver"]), float(first["hd95_spleen"])] == pytest.approx([diagonal] * 2)
    liver, spleen, kidney, never = done.metrics["per_class"].values()
    assert (liver["missed"], spleen["spurious"], kidney["dice"], never["dice"]) == (1, 1, 1, None)
    assert liver["dice"] == spleen["dice"] == pytest.approx(2 / 3)
    assert liver["hd95"] == spleen["hd95"] == pytest.approx(diagonal / 3)
    page = Path("out/report.html").read_text("utf-8")
    assert ("1 class was missed" in page, "&lt;b&gt;never" in page, "<b>never" in page) == (True, True, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: (x / 2 * (x == 1), AFFINE), "holds the value 0.5, and a mask holds whole numbers from 0 to 65,535"),
        (lambda x: (x[1:], AFFINE), "is on another grid than its scan: it has 35×40×14 voxels, not 36×40×14"),
        (
            lambda x: (x, AFFINE + np.eye(4, k=3) * 2),
            "is on another grid than its scan: their corners are up to 2 mm apart",
        ),
        (lambda x: (np.stack([x, x], -1), AFFINE), "has 2 channels, and a mask is one label map"),
    ],
)
@pytest.mark.parametrize("folder", ["tool", "data/labels"])
def test_a_bad_mask_costs_one_row_that_names_it(cohort, folder, change, message):
    assert evaluate(tool_masks("tool"), "data", "out", classes=CLASSES).count == 3
    voxels, affine = change(blobs(1)[1].astype("f"))
    save(voxels, Path(folder, "case1.nii.gz"), affine)
    done = evaluate("tool", "data", "out", classes=CLASSES)
    assert done.failures == (f"data/images/case1.nii.gz: {folder}/case1.nii.gz {message}",)
    counts = [done.metrics[key] for key in ("count", "failed", "unusable")]
    assert counts == ([3, 0, 1] if folder == "tool" else [2, 1, 0])


def test_data_that_would_mislead_is_refused(segmenter, cohort):
    with pytest.raises(InputError, match="would be scored against itself"):
        evaluate("data/labels", "data", "out")
    with pytest.raises(InputError, match="has no mask named after a scan, such as case0"):
        evaluate(tool_masks("other", "{}.nii"), "data", "out")
    Path(tool_masks("tool"), "case0.nii.gz").unlink()
    assert evaluate("tool", "data", "out").failures == ("data/images/case0.nii.gz: the folder has no mask of its name",)
    Path("data/dataset.json").write_text('{"labels": {"background": 0, "Spleen": 1, "liver": 2}}')
    with pytest.raises(InputError, match="the class 'liver' is 1 in the model and 2 in data"):
        evaluate(segmenter, "data", "out2")
    Path("data/dataset.json").write_text('{"labels": {"background": 0, "whole": [1, 2]}}')
    with pytest.raises(
        InputError, match="not clear which value to write for the region 'whole'; give regions_class_order"
    ):
        evaluate(segmenter, "data", "out2")
    Path("data/labels/case1.nii.gz").unlink()
    with pytest.raises(InputError, match=r"case1\.nii\.gz has no file of its name in data/labels"):
        evaluate(segmenter, "data", "out2")


def test_intervals_are_scipys_and_a_patients_scans_count_once():
    dices = np.random.default_rng(0).beta(5, 2, 40)
    rest = {"hd95": [1], "surface_dice": [1], "labelled": [True], "predicted": [True], "diagonal": 9}
    cases = [{"dice": [dice], **rest} for dice in dices]
    ends = summary_of(cases, range(40), ["a"])["intervals"]["dice"]
    expected = stats.bootstrap([dices], np.mean, method="percentile", random_state=0).confidence_interval
    np.testing.assert_allclose(ends, expected, atol=0.005)
    np.testing.assert_allclose(summary_of(cases * 3, [*range(40)] * 3, ["a"])["intervals"]["dice"], ends)
    assert summary_of(cases, ["one"] * 40, ["a"])["intervals"]["dice"] is None
    assert summary_of([], [], ["a"])["dice"] is None


@pytest.mark.parametrize("count", [2, 4, 8])
def test_an_interval_holds_for_few_scans(count):
    rest = {"hd95": [1], "surface_dice": [1], "labelled": [True], "predicted": [True], "diagonal": 9}
    held = []
    for dices in np.random.default_rng(0).beta(20, 5, (150, count)):
        low, high = summary_of([{"dice": [d], **rest} for d in dices], range(count), ["a"])["intervals"]["dice"]
        held.append(low <= 0.8 <= high)
    assert np.mean(held) >= 0.92
