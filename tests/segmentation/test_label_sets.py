"""Label values with gaps, overlapping regions, the ignore value and the largest component."""

import json
import shutil
from pathlib import Path

import monai
import numpy as np
import pytest
import torch
from scipy import ndimage

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.masked import has_masks, masked_samples, masked_splits
from monai_ext.errors import InputError
from monai_ext.models.config import read_config
from monai_ext.models.labels import label_set_of, sections_of
from monai_ext.segmentation import evaluate, predict
from monai_ext.segmentation.evaluation.scoring import case_scores
from monai_ext.segmentation.inference.components import keep_largest
from monai_ext.tasks.task import task_in
from tests.segmentation.cases import AFFINE, CLASSES, CONFIG, NETWORK, blobs, packed, rows_of, save, voxels_of

SCAN = "data/images/case0.nii.gz"
NESTED = LabelSet(("background", "whole", "core", "rim"), (0, 2, 1, 4), ((1, 2, 4), (1, 4), (4,)))
DOCUMENT = {"labels": {"background": 0, "whole": [1, 2, 4], "core": [4, 1], "rim": 4}, "regions_class_order": [2, 1, 4]}
ONE = LabelSet(("background", "a"), (0, 1), ignore=9)


def described(document):
    Path("data/dataset.json").write_text(json.dumps(document))
    return masked_samples("data", None, Layout()).labels


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (DOCUMENT, NESTED),
        ({"labels": DOCUMENT["labels"]}, NESTED),
        ({"labels": {"0": "air", "5": "b", "2": "a"}}, LabelSet(("air", "a", "b"), (0, 2, 5))),
        ({"labels": {"ignore": 9, "a": ["1"]}}, ONE),
    ],
)
def test_a_label_set_goes_from_dataset_json_through_a_config(cohort, document, expected):
    assert described(document) == expected
    sections = sections_of(expected)
    assert label_set_of(read_config(sections | {"labels": sections["labels"].model_dump()})) == expected
    assert sections_of(LabelSet(("a", "b"), (0, 1))) == {"classes": ["a", "b"], "labels": None}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (DOCUMENT | {"regions_class_order": [1, 2]}, "regions_class_order has 2 values for 3 regions"),
        (DOCUMENT | {"regions_class_order": [1, 2, 4]}, r"gives 2 to the region 'core', which is made of \[1, 4\]"),
        ({"labels": {"core": 2, "whole": [1, 2]}}, "'whole' would be written over all of 'core'"),
        ({"labels": {"a": [0, 1]}}, "the region 'a' holds 0"),
        ({"labels": {"a": -1}}, "the label 'a' is -1, and should be a whole number"),
        ({"labels": {"a": 70_000}}, "up to 65,535, not 70000"),
        ({"labels": {"a": 1, "ignore": 1}}, "the ignore value 1 is also that of a class"),
        ({"labels": {"a": 1, "ignore": [2, 3]}}, "should be one value"),
        ({"labels": {"background": 0}}, "no label but the background"),
    ],
)
def test_a_wrong_dataset_json_is_named(cohort, document, message):
    with pytest.raises(InputError, match=rf"dataset\.json.*{message}"):
        described(document)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": {"values": [0, 1]}}, "the config: labels: values has 2 entries for 4 classes"),
        ({"labels": {"values": [1, 2, 3, 4]}}, "gives the background 1"),
        ({"labels": {"values": [0, 2, 3, 2]}}, "gives 2 to both 'liver' and 'kidney'"),
        ({"labels": {"regions": [[1, 2]]}}, "1 regions for 3 classes"),
        ({"labels": {"regions": [[1, 2], [2], [3]]}}, r"4 output channels, but labels has 3 region"),
        ({"largest_component": ["background"]}, "largest_component has 'background', and the classes are liver"),
        ({"inferer": {"_target_": "SliceInferer", "roi_size": [8, 8, 8]}}, "needs a roi_size of two lengths"),
    ],
)
def test_a_wrong_section_is_refused_by_pack(network, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        packed(network, tmp_path, **changes)


def test_training_reads_no_test_scan_and_names_every_unpaired_file(cohort):
    for kind in ("images", "labels"):
        shutil.copytree(f"data/{kind}", f"data/{kind}Ts")
    assert {sample.source.parent.name for sample in masked_splits("data", ["train"], Layout()).samples} == {"images"}
    Path("data/images/case0.nii.gz").unlink()
    Path("data/labels/case2.nii.gz").unlink()
    with pytest.raises(InputError, match=r"2 faults:\n.*labels/case0.*\n.*images/case2"):
        masked_splits("data", ["train"], Layout())
    shutil.rmtree("data/images")
    with pytest.raises(InputError, match="should hold imagesTr and labelsTr, or images and labels"):
        masked_splits("data", ["train"], Layout())


def test_masks_are_told_from_classes(cohort):
    Path("masks.csv").write_text("image,label,split\na.nii,,test\nb.nii,m.NRRD,train\n")
    Path("classes.csv").write_text("image,label,mask\na.nii,ill,m.nii\n")
    Path("dataset.json").write_text(json.dumps({"training": [{"image": SCAN, "label": "data/labels/case0.nii.gz"}]}))
    Path("data/dataset.json").write_text("{}")
    Path("torn.json").write_text("[")
    assert all(has_masks(data, Layout()) for data in ("data", "data/dataset.json", "masks.csv", "dataset.json"))
    assert not any(has_masks(data, Layout()) for data in (".", "classes.csv", "torn.json", "absent.csv", SCAN))
    assert has_masks("classes.csv", Layout(label_column="mask"))
    for table in ("masks.csv", "dataset.json"):
        assert [sample.split for sample in masked_splits(table, ["train", "val"], Layout()).samples] == ["train"]


@pytest.mark.parametrize("inferer", [CONFIG["inferer"], None])
def test_regions_are_written_in_order_where_their_sigmoids_pass_a_half(cohort, tmp_path, inferer):
    torch.manual_seed(0)
    network = monai.networks.nets.UNet(**(arguments := NETWORK | {"out_channels": 3, "strides": [1]})).eval()
    config = {
        "network": {"_target_": "UNet", **arguments},
        "inferer": inferer,
        "preprocessing": CONFIG["preprocessing"],
    }
    labels = {"regions": [list(region) for region in NESTED.regions]}
    predict(packed(network, tmp_path, classes=list(NESTED.names), labels=labels, **config), SCAN, "out")

    t, parser = monai.transforms, monai.bundle.ConfigParser(config)
    steps = t.Compose([t.LoadImaged("image", ensure_channel_first=True), *parser.get_parsed_content("preprocessing")])
    sample, run = steps({"image": SCAN}), parser.get_parsed_content("inferer") or monai.inferers.SimpleInferer()
    sample["pred"] = monai.data.MetaTensor(run(sample["image"].as_tensor()[None], network)[0].detach().sigmoid())
    whole, core, rim = t.Invertd("pred", steps, "image", nearest_interp=False)(sample)["pred"].numpy() > 0.5
    mask = voxels_of("out/case0.nii.gz")
    assert set(np.unique(mask)) == {0, 1, 2, 4}
    assert np.count_nonzero(mask != np.select([rim, core, whole], [4, 1, 2])) <= 1
    (row,) = rows_of(Path("out/volumes.csv"))
    for name, values in zip(NESTED.names[1:], NESTED.regions, strict=True):
        assert float(row[f"ml_{name}"]) == pytest.approx(np.isin(mask, values).sum() * 1.6e-3)


@pytest.mark.filterwarnings("ignore:.*edited")
def test_values_with_gaps_are_written_scored_and_read_back(network, segmenter, cohort, tmp_path):
    values = np.array([0, 5, 2, 300], np.uint16)
    plain = evaluate(segmenter, "data", "plain", backend="torch").metrics
    for number in range(3):
        save(values[blobs(number)[1]], cohort / "labels" / f"case{number}.nii.gz")
    described({"labels": dict(zip(CLASSES, values.tolist(), strict=True))})
    model = packed(network, tmp_path, labels={"values": values.tolist()})
    done = evaluate(model, "data", "out", backend="torch")
    assert done.metrics["per_class"] == plain["per_class"]
    assert done.metrics["model"] != plain["model"]
    assert np.array_equal(voxels_of("out/masks/case1.nii.gz"), values[voxels_of("plain/masks/case1.nii.gz")])
    predict(model, SCAN, "masks", backend="torch")
    save(np.full(blobs(0)[1].shape, 300, np.uint16), Path("masks/case0.nii.gz"))
    predict(model, SCAN, "masks", backend="torch")
    (row,) = rows_of(Path("masks/volumes.csv"))
    assert (row["ml_liver"], float(row["ml_kidney"])) == ("0", pytest.approx(36 * 40 * 14 * 1.6e-3))
    with pytest.raises(InputError, match="the class 'liver' is 1 in the model and 5 in data"):
        evaluate(segmenter, "data", "other")


@pytest.mark.parametrize(
    ("own", "stated", "message"),
    [
        (None, {"liver": [1, 2], "b": 2}, r"'liver' is 1 in the model and \[1, 2\] in data"),
        (None, {"liver": 1, "ignore": 3}, "3 is 'kidney' in the model and the ignore label in data"),
        ({"ignore": 4}, {"liver": 1, "b": 4}, "4 is the ignore label in the model and a class in data"),
    ],
)
def test_a_model_and_data_that_disagree_are_refused(network, cohort, tmp_path, own, stated, message):
    described({"labels": stated})
    with pytest.raises(InputError, match=message):
        evaluate(packed(network, tmp_path, labels=own), "data", "out")


def test_another_tools_masks_are_scored_by_region_outside_the_ignored_voxels(cohort):
    described(DOCUMENT | {"labels": DOCUMENT["labels"] | {"ignore": 5}})
    values, expected = np.array([0, 1, 2, 4], np.uint8), []
    for number in range(3):
        truth = values[blobs(number)[1]]
        predicted = np.roll(truth, 2, 0)
        truth[:, 30:] = 5
        save(truth, cohort / "labels" / f"case{number}.nii.gz")
        save(predicted, Path(f"tool/case{number}.nii.gz"))
        expected.append([dice(*(np.isin(m[:, :30], region) for m in (truth, predicted))) for region in NESTED.regions])
    done = evaluate("tool", "data", "out")
    assert [scores["dice"] for scores in done.metrics["per_class"].values()] == pytest.approx(np.mean(expected, 0))
    assert (done.failures, done.warnings) == ((), ())
    page = Path("out/report.html").read_text()
    assert all(text in page for text in ("(1, 2, 4)", "label is 5 are ignored", "25% of the scan", "<img"))


@pytest.mark.parametrize("seed", range(3))
def test_surfaces_end_where_the_labelling_does(seed):
    truth, ignored = (blobs(seed)[1] == 1).astype(np.uint8), blobs(seed + 5)[1] == 2
    predicted, grid = np.roll(truth, 3, 1), ScanGrid(truth.shape, AFFINE)
    surfaces = [(m == 1) & ~ignored & ~ndimage.binary_erosion((m == 1) | ignored) for m in (truth, predicted)]
    distances = [ndimage.distance_transform_edt(~b, (1, 0.8, 2))[a] for a, b in (surfaces, surfaces[::-1])]
    truth[ignored] = 9
    scores = case_scores(predicted, truth, ONE, grid, 1.5)
    assert scores["hd95"][0] == pytest.approx(max(np.percentile(one, 95) for one in distances))
    assert scores["surface_dice"][0] == pytest.approx(np.mean(np.concatenate(distances) <= 1.5))
    assert case_scores(np.where(ignored, 1 - predicted, predicted), truth, ONE, grid, 1.5) == scores


def test_a_scribble_has_a_dice_and_no_surface():
    truth, grid = np.full((8, 8, 8), 9, np.uint8), ScanGrid((8, 8, 8), AFFINE)
    truth[3, 3, 2:6] = 1
    scores = case_scores(np.ones_like(truth), truth, ONE, grid)
    assert (scores["dice"], scores["hd95"], scores["surface_dice"]) == ((1,), (None,), (None,))
    truth[3, 4, 2] = 0
    assert case_scores(np.ones_like(truth), truth, ONE, grid)["hd95"] == (grid.diagonal,)


def largest(inside):
    components, _ = ndimage.label(inside, np.ones((3, 3, 3)))
    return components == np.bincount(components[inside]).argmax()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("names", [["whole"], ["core"], ["rim", "whole", "core"]])
def test_a_region_that_loses_a_component_loses_what_lies_inside_it(names, order):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 24, 20)), 1.2)
    labels = np.array([0, 2, 1, 4], np.uint8)[np.digitize(noise / noise.std(), [1.3, 1.6, 1.9])].copy(order)
    before, kept, around = labels.copy(), keep_largest(labels, NESTED, names), True
    for name, values in zip(NESTED.names[1:], NESTED.regions, strict=True):
        around = around & np.isin(labels, values)
        around = largest(around) if name in names else around
        assert np.array_equal(np.isin(kept, values), around)
    assert np.array_equal(labels, before)
    assert not np.array_equal(kept, before)


def test_a_model_keeps_the_largest_component_of_the_classes_that_it_names(network, segmenter, cohort, tmp_path):
    model = packed(network, tmp_path, largest_component=["spleen"])
    for folder, out in ((segmenter, "plain"), (model, "out")):
        predict(folder, SCAN, out, backend="torch")
    plain = voxels_of("plain/case0.nii.gz")
    assert (removed := (plain == 2) & ~largest(plain == 2)).any()
    assert np.array_equal(voxels_of("out/case0.nii.gz"), np.where(removed, 0, plain))
    assert len({task_in(folder).load(folder, trust=False).digest for folder in (segmenter, model)}) == 2
