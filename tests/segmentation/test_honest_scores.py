"""A score never improves when the masks get worse, and masks are read as their makers meant them."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK

from monai_ext.errors import InputError
from monai_ext.segmentation import evaluate, pack
from monai_ext.segmentation.evaluation import report
from tests.segmentation.cases import AFFINE, CLASSES, CONFIG, blobs, rows_of, save, voxels_of

DAMAGES = [
    lambda path, labels: save(labels * 0, path),
    lambda path, labels: save(labels * (labels != 2), path),
    lambda path, labels: save(np.where(labels == 1, 255, labels).astype(np.uint8), path),
    lambda path, labels: path.unlink(),
    lambda path, labels: path.write_bytes(path.read_bytes()[:99]),
    lambda path, labels: save(labels[1:], path),
    lambda path, labels: save(np.where(labels == 1, np.nan, labels), path),
    lambda path, labels: save(labels / 2, path),
]


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    monkeypatch.setattr(report, "to_draw", lambda *_: [])


def assert_no_better(after, before):
    for new, old in [(after, before), *((after["per_class"][name], old) for name, old in before["per_class"].items())]:
        assert new["dice"] <= old["dice"] + 1e-12
        assert new["surface_dice"] <= old["surface_dice"] + 1e-12
        assert new["hd95"] >= old["hd95"] - 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_no_score_improves_as_masks_are_emptied_lost_or_damaged(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    random, masks = np.random.default_rng(seed), {}
    for number in range(len(DAMAGES) + 1):
        image, labels = blobs(10 * seed + number, random.integers(16, 30, 3))
        labels[0, 0, :3] = 1, 2, 3
        save(image, Path(f"data/images/{number}.nii.gz"))
        save(labels, Path(f"data/labels/{number}.nii.gz"))
        path = Path(f"tool/{number}.nii.gz")
        masks[path] = np.roll(labels, random.integers(8), 0)
        save(masks[path], path)
    names = CLASSES if seed % 2 else None
    before = evaluate("tool", "data", "out", classes=names).metrics
    for path, number in zip(masks, random.permutation(len(DAMAGES)), strict=False):
        DAMAGES[number](path, masks[path])
        after = evaluate("tool", "data", "out", classes=names).metrics
        assert_no_better(after, before)
        assert (after["count"], after["dice"] < before["dice"]) == (len(masks), True)
        before = after


def test_a_spurious_class_in_a_small_scan_does_not_lower_the_distance(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    large, small = np.zeros((60, 60, 9), np.uint8), np.zeros((4, 4, 4), np.uint8)
    large[0, 0, 0] = 1
    for name, truth, predicted in (("a", large, large[::-1]), ("b", small, small)):
        for folder, voxels in (("data/images", truth), ("data/labels", truth), ("tool", predicted)):
            save(voxels, Path(folder, f"{name}.nii"))
    before = evaluate("tool", "data", "out").metrics
    save(small + 1, Path("tool/b.nii"))
    assert_no_better(evaluate("tool", "data", "out").metrics, before)


def test_the_headline_counts_what_is_missing_and_what_is_left_out(cohort, run):
    shutil.copytree("data/labels", "tool")
    Path("tool/case0.nii.gz").unlink()
    Path("data/labels/case1.nii.gz").write_bytes(b"")
    status, said, _ = run("evaluate", "tool", "data", "--out", "out")
    assert status == 1
    assert said.startswith("Dice 0.500,")
    assert "on 2 of 3 scans; the data has no splits. 1 of 2 predictions is missing" in said.splitlines()[0]
    assert [row["dice_1"] for row in rows_of(Path("out/cases.csv"))] == ["0", "", "1"]
    assert "1 of 2 predictions is missing" in Path("out/report.html").read_text("utf-8")


def test_a_scan_that_the_model_cannot_take_counts_as_empty(segmenter, cohort):
    save(np.stack([blobs(0)[0]] * 2, -1), cohort / "images/case0.nii.gz")
    done = evaluate(segmenter, "data", "out")
    assert (done.metrics["count"], done.metrics["unusable"], done.metrics["missed"]) == (3, 1, 3)


def test_classes_come_from_the_truth_and_a_stray_value_is_named(cohort):
    shutil.copytree("data/labels", "tool")
    labels = blobs(1)[1]
    labels[tuple(np.argwhere(labels == 0)[0])] = 255
    save(labels, Path("tool/case1.nii.gz"))
    with pytest.warns(UserWarning, match=r"tool/case1\.nii\.gz holds the value 255, and the classes are 0 to 3"):
        metrics = evaluate("tool", "data", "out").metrics
    assert (list(metrics["per_class"]), metrics["dice"]) == (["1", "2", "3"], 1)


def test_masks_of_one_against_truth_of_255_are_refused(segmenter, cohort):
    for number in range(3):
        organ = (blobs(number)[1] == 1).astype(np.uint8)
        save(organ, Path(f"tool/case{number}.nii.gz"))
        save(organ * 255, Path(f"data/labels/case{number}.nii.gz"))
    with pytest.raises(InputError, match=r"predicted masks .*case0\.nii\.gz holds 1, and the classes are 255"):
        evaluate("tool", "data", "out")
    with pytest.raises(InputError, match=r"true masks .*holds 255, and the classes are 1 \(liver\)"):
        evaluate(segmenter, "data", "out")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"0": "background", "1": "kidney", "2": "kidney"}, "both the values 1 and 2 'kidney'"),
        ({"1": "background", "2": "a"}, "both the values 1 and 0 'background'"),
        ({"background": 0, "a": 1, "b": 1}, "the value 1 both 'a' and 'b'"),
    ],
)
def test_each_value_has_a_name_of_its_own(cohort, labels, message):
    Path("data/dataset.json").write_text(json.dumps({"labels": labels}))
    with pytest.raises(InputError, match=rf"dataset\.json calls {message}"):
        evaluate(shutil.copytree("data/labels", "tool"), "data", "out")


def test_a_mask_that_was_saved_with_its_scans_header_is_rounded(cohort):
    (header := nibabel.Nifti1Header()).set_data_dtype(np.int16)
    shutil.copytree("data/labels", "tool")
    nibabel.Nifti1Image(blobs(1)[1] * 1.0, AFFINE, header).to_filename("tool/case1.nii.gz")
    assert not np.array_equal(voxels_of("tool/case1.nii.gz"), blobs(1)[1])
    done = evaluate("tool", "data", "out")
    assert (done.metrics["dice"], done.failures, done.warnings) == (1, (), ())


def save_as_slicer(number, path, names):
    """``names`` has the class and the segment's name for each value from 1 on."""
    image = SimpleITK.ReadImage(f"data/images/case{number}.nii.gz")
    values = np.zeros(4, np.uint8)
    values[[own for own, _ in names]] = range(1, len(names) + 1)
    (mask := SimpleITK.GetImageFromArray(values[blobs(number)[1].T])).CopyInformation(image)
    for place, (_, name) in enumerate(names):
        for field, text in {"Name": name, "LabelValue": place + 1, "Layer": 0}.items():
            mask.SetMetaData(f"Segment{place}_{field}", str(text))
    Path(path).parent.mkdir(exist_ok=True)
    SimpleITK.WriteImage(mask, path, useCompression=True)


def test_slicers_segments_go_by_their_names(segmenter, cohort):
    expected = evaluate(segmenter, "data", "plain").metrics["per_class"]
    names = [(1, "Liver"), (2, "spleen"), (3, "kidney ")]
    for number in range(3):
        Path(f"data/labels/case{number}.nii.gz").unlink()
        save_as_slicer(number, f"data/labels/case{number}.seg.nrrd", names[number:] + names[:number])
        save_as_slicer(number, f"tool/case{number}.seg.nrrd", names[::-1])
    assert evaluate(segmenter, "data", "named").metrics["per_class"] == expected
    metrics = evaluate("tool", "data", "out").metrics
    assert (list(metrics["per_class"]), metrics["dice"]) == (["Liver", "spleen", "kidney"], 1)

    with pytest.raises(InputError, match=r"number their segments differently .* has only numbers"):
        evaluate("plain/masks", "data", "bare")
    assert evaluate("plain/masks", "data", "bare", classes=CLASSES).metrics["per_class"] == expected

    save_as_slicer(0, "data/labels/case0.seg.nrrd", [(1, "Segment_1"), (2, "Segment_2"), (3, "Segment_3")])
    save_as_slicer(1, "data/labels/case1.seg.nrrd", [(1, "liver"), (2, "Milz")])
    done = evaluate(segmenter, "data", "named")
    assert [line.split(" has ")[1] for line in done.failures] == [
        "the segment 'Milz', and the classes are liver, spleen, kidney"
    ]
    assert rows_of(Path("named/cases.csv"))[0] == rows_of(Path("plain/cases.csv"))[0]


def test_a_segmenter_knows_its_training_scans(segmenter, cohort, run):
    pack(CONFIG, segmenter / "weights.safetensors", "model", trained_on="data/images/case2.nii.gz")
    headline = run("evaluate", "model", "data", "--out", "out")[1].splitlines()[0]
    assert headline.endswith("The model learned from 1 of them, so the figures are too high.")
    assert json.loads(Path("out/metrics.json").read_bytes())["overlap"] == {"scans": 1, "patients": 0}
    assert "(scan seen in training)" in Path("out/report.html").read_text("utf-8")


def test_training_scans_are_named_as_such_when_the_test_scans_have_no_masks(cohort, run):
    for own, other in (("images", "imagesTr"), ("images", "imagesTs"), ("labels", "labelsTr")):
        shutil.copytree(f"data/{own}", f"msd/{other}")
    said = run("evaluate", "data/labels", "msd", "--out", "out")[1]
    assert "on 3 scans of imagesTr; imagesTs has no labelsTs.\nIf the model was trained on any" in said
    assert json.loads(Path("out/metrics.json").read_bytes())["split"] == "train"
