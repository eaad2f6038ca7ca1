"""Each row has its own result, and each channel its own place."""

from pathlib import Path

import numpy as np
import pytest
import torch
from monai.networks.nets import UNet

from monai_ext import classification, registry
from monai_ext.errors import InputError
from monai_ext.segmentation import evaluate, predict
from tests.classification import scans_for_tests
from tests.segmentation.cases import CONFIG, NETWORK, blobs, packed, rows_of, save, voxels_of


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    torch.manual_seed(0)
    arguments = NETWORK | {"in_channels": 2}
    changes = {"network": CONFIG["network"] | arguments, "image_columns": ["before", "after"]}
    return packed(UNet(**arguments), tmp_path_factory.mktemp("paired"), **changes)


@pytest.fixture
def tables(cohort):
    """Two follow-ups of one baseline, together and each alone."""
    rows = [f"images/case0.nii.gz,images/case{n}.nii.gz,labels/case{n}.nii.gz,{n - 1}" for n in (1, 2)]
    for name, own in (("both", rows), ("0", rows[:1]), ("1", rows[1:])):
        Path(f"data/{name}.csv").write_text("\n".join(["before,after,label,class", *own]))


@pytest.mark.usefixtures("tables")
def test_rows_that_share_a_file_get_their_own_masks_and_scores(paired):
    for _ in range(2):
        masks = predict(paired, "data/both.csv", "both").dataframe()["mask"].tolist()
        scores = evaluate(paired, "data/both.csv", "scores")
    assert (masks, scores.count, scores.metrics["repeated"]) == (["case0_case1.nii.gz", "case0_case2.nii.gz"], 2, 0)
    assert scores.dataframe()["image"][1] == "images/case0.nii.gz + data/images/case2.nii.gz"
    assert not np.array_equal(*(voxels_of(Path("both", mask)) for mask in masks))
    for number, mask in enumerate(masks):
        alone = evaluate(paired, f"data/{number}.csv", f"alone{number}")
        assert np.array_equal(voxels_of(Path("both", mask)), voxels_of(alone.out / "masks/case0.nii.gz"))
        assert alone.dataframe()["dice_liver"][0] == scores.dataframe()["dice_liver"][number]
    assert evaluate("both", "data/both.csv", "tool", image_column=["before", "after"]).metrics["dice"] == pytest.approx(
        scores.metrics["dice"]
    )


@pytest.mark.usefixtures("tables")
def test_rows_that_share_a_file_get_their_own_classes():
    config = scans_for_tests.CONFIG | {"image_columns": ["before", "after"], "classes": ["0", "1"]}
    config["network"] = config["network"] | {"in_channels": 2}
    torch.manual_seed(0)
    torch.save(registry.build(config["network"]).state_dict(), "weights.pt")
    model = classification.pack(config, "weights.pt", "model")
    alone = [classification.predict(model, f"data/{n}.csv", f"{n}.csv").dataframe()["p_1"][0] for n in (0, 1)]
    assert alone[0] != alone[1]
    assert classification.predict(model, "data/both.csv", "both.csv").dataframe()["p_1"].tolist() == alone
    done = classification.evaluate(model, "data/both.csv", "results", label_column="class")
    assert (done.dataframe()["p_1"].tolist(), done.metrics["count"]) == (alone, 2)


@pytest.mark.usefixtures("tables")
def test_evaluate_takes_the_columns_in_the_models_order(paired):
    with pytest.raises(InputError, match="takes the image columns in the order before, after"):
        evaluate(paired, "data/both.csv", "out", image_column=["after", "before"])


@pytest.mark.parametrize("channels", [1, 2])
def test_nnunets_test_scans_are_predicted_and_their_masks_found(segmenter, paired, cohort, channels):
    for name, seed in (("a", 0), ("b_0001", 1)):
        save(blobs(seed)[1], Path(f"nnunet/labelsTs/{name}.nii.gz"))
        for channel in range(channels):
            save(blobs(seed + 5 * channel)[0], Path(f"nnunet/imagesTs/{name}_000{channel}.nii.gz"))
    model = paired if channels == 2 else segmenter
    masks = [row["mask"] for row in rows_of(predict(model, "nnunet/imagesTs", "masks").out / "volumes.csv")]
    assert masks == [f"{name}{'_0000' * (channels == 1)}.nii.gz" for name in ("a", "b_0001")]
    found, expected = evaluate("masks", "nnunet", "found").metrics, evaluate(model, "nnunet", "own").metrics
    assert (found["dice"], found["unusable"]) == (expected["dice"], 0)


def test_cases_that_are_only_numbered_stay_apart(segmenter, cohort):
    for number in range(2):
        save(blobs(number)[0], Path(f"scans/case_000{number}.nii.gz"))
    assert predict(segmenter, "scans", "out").dataframe()["mask"].tolist() == ["case_0000.nii.gz", "case_0001.nii.gz"]
