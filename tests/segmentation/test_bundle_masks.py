"""A packed bundle gives the masks that MONAI's own run of the bundle writes, or the bundle is refused."""

import json
from pathlib import Path

import monai
import nibabel
import numpy as np
import pytest
import torch
import yaml
from monai.utils import ensure_tuple

from monai_ext.errors import InputError
from monai_ext.segmentation import pack_bundle, predict
from tests.segmentation.cases import AFFINE, NETWORK, blobs, save

pytestmark = pytest.mark.filterwarnings("ignore")


def step(target, keys="image", **arguments):
    return {"_target_": target, "keys": keys, **arguments}


def loading(keys="image", **options):
    return [step("LoadImaged", keys, **options), step("EnsureChannelFirstd", keys)]


def invert(nearest=False, key="image"):
    return step("Invertd", "pred", transform="@preprocessing", orig_keys=key, nearest_interp=nearest)


SPACING = step("Spacingd", pixdim=[1.3, 1.7, 1.5])
SOFTMAX, SIGMOID = step("Activationsd", "pred", softmax=True), step("Activationsd", "pred", sigmoid=True)
ARGMAX = step("AsDiscreted", "pred", argmax=True)
SAVE = step("SaveImaged", "pred", output_dir="theirs", output_postfix="", separate_folder=False, print_log=False)
HALF = step("AsDiscreted", "pred", threshold=0.5)
MERGE = step("Lambdad", "pred", func="$lambda m: torch.where(m[[2]] > 0, 4, torch.where(m[0:1] == 1, 1, 2 * m[[1]]))")
BEFORE, AFTER = [*loading(), SPACING], [SOFTMAX, invert(), ARGMAX]
EVALUATOR = {
    "_target_": "SupervisedEvaluator",
    "device": "cpu",
    **{part: f"@{part}" for part in ("network", "inferer", "postprocessing", "val_data_loader", "val_handlers")},
}
CHECKPOINT = {"_target_": "CheckpointLoader", "load_dict": {"model": "@network"}}


@pytest.fixture
def bundle(tmp_path, monkeypatch, network):
    monkeypatch.chdir(tmp_path)

    def write(before=BEFORE, after=AFTER, sizes=None, **changes):
        torch.manual_seed(0)
        own = monai.networks.nets.UNet(**NETWORK | sizes) if sizes else network
        for seed, name in enumerate(("a", "b")):
            save(blobs(seed, (20, 22, 10))[0] * (1 + seed), Path(f"{name}.nii.gz"), AFFINE[[1, 0, 2, 3]])
        dataset = {"_target_": "Dataset", "transform": "@preprocessing"}
        dataset["data"] = [{key: "b.nii.gz" if key == "pet" else "a.nii.gz" for key in ensure_tuple(before[0]["keys"])}]
        config = {
            "bundle_root": "bundle",
            "network": {"_target_": "UNet", **NETWORK | (sizes or {})},
            "preprocessing": {"_target_": "Compose", "transforms": list(before)},
            "val_data_loader": {"_target_": "DataLoader", "dataset": dataset},
            "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [12, 12, 12], "sw_batch_size": 2},
            "postprocessing": {"_target_": "Compose", "transforms": [*after, SAVE]},
            "val_handlers": [CHECKPOINT | {"load_path": "$@bundle_root + '/models/best.pt'"}],
            "evaluator": EVALUATOR,
            "run": ["$@evaluator.run()"],
        } | changes
        for part in ("configs", "models"):
            Path("bundle", part).mkdir(parents=True)
        Path("bundle/configs/inference.json").write_text(json.dumps(config))
        torch.save({"model": own.state_dict()}, "bundle/models/best.pt")
        torch.save({"model": monai.networks.nets.UNet(**NETWORK).state_dict()}, "bundle/models/model.pt")
        return config

    return write


PAIR = ["pet", "ct"]
CARRIED = {
    "plain": {},
    "canonical": {"before": [*loading(as_closest_canonical=True), SPACING]},
    "reader": {"before": [*loading(reader={"_target_": "NibabelReader", "as_closest_canonical": True}), SPACING]},
    "dtype": {"before": [*loading(), step("EnsureTyped", dtype="$torch.int16"), SPACING]},
    "renamed": {
        "before": [
            *loading("ct"),
            step("ShiftIntensityd", "ct", offset=1),
            step("ConcatItemsd", "ct", name="image"),
            SPACING,
        ]
    },
    "copied": {
        "before": [*loading("ct"), step("ShiftIntensityd", "ct", offset=1), step("CopyItemsd", "ct", names="image")]
    },
    "joined": {
        "before": [
            *loading(PAIR[::-1]),
            SPACING | {"keys": PAIR},
            step("NormalizeIntensityd", PAIR),
            step("ConcatItemsd", PAIR, name="image"),
        ],
        "after": [SOFTMAX, invert(key="ct"), ARGMAX],
        "sizes": {"in_channels": 2},
    },
    "nearest": {"after": [SOFTMAX, invert(nearest=True), ARGMAX]},
    "late": {
        "before": [*loading(), step("Orientationd", axcodes="RAS"), SPACING, step("CenterSpatialCropd", roi_size=12)],
        "after": [ARGMAX, invert(nearest=True)],
    },
    "logits": {"after": [invert(), ARGMAX]},
    "largest": {"after": [ARGMAX, step("KeepLargestConnectedComponentd", "pred"), invert(nearest=True)]},
    "merged": {
        "after": [SOFTMAX, invert(), ARGMAX, step("MapLabelValued", "pred", orig_labels=[3], target_labels=[1])]
    },
    "saved early": {
        "postprocessing": {"_target_": "Compose", "transforms": [SOFTMAX, invert(), ARGMAX, SAVE, SIGMOID]}
    },
    "threshold": {
        "after": [SIGMOID, invert(), step("AsDiscreted", "pred", threshold=0.6)],
        "sizes": {"out_channels": 1},
    },
    "no inverse": {"before": [*loading(), step("Orientationd", axcodes="RAS")], "after": [ARGMAX]},
    "constants": {
        "before": [*loading(), SPACING | {"pixdim": "$[1.3, 1.3, 1.3] if @fine else [3, 3, 3]"}],
        "fine": True,
        "size": [1, 2, 3],
        "network": {"_target_": "UNet", **NETWORK, "spatial_dims": "$len(@size)"},
    },
    "loaded as integers": {"before": [*loading(dtype="int16"), step("EnsureTyped", dtype="$torch.float"), SPACING]},
    "channels apart": {
        "before": [
            *loading(PAIR),
            step("ShiftIntensityd", "ct", offset=1),
            step("SpatialPadd", PAIR, spatial_size=[24, 22, 10]),
            step("ShiftIntensityd", "pet", offset=9),
            step("CropForegroundd", PAIR, source_key="ct", allow_smaller=False),
            step("AdjustContrastd", PAIR, gamma=2),
            step("ConcatItemsd", PAIR, name="image"),
        ],
        "after": [SOFTMAX, invert(key="ct"), ARGMAX],
        "sizes": {"in_channels": 2},
    },
    "true in quotes": {"before": [*loading(), step("ScaleIntensityd", maxv=3, channel_wise="True"), SPACING]},
    "regions": {"after": [SIGMOID, invert(), HALF, MERGE], "sizes": {"out_channels": 3}},
    "regions from logits": {
        "after": [invert(), SIGMOID, HALF | {"threshold": 0.6}, MERGE],
        "sizes": {"out_channels": 4},
    },
    "unused inferer": {
        "before": loading(),
        "evaluator": {key: value for key, value in EVALUATOR.items() if key != "inferer"},
    },
}


@pytest.mark.parametrize("case", CARRIED)
def test_the_masks_are_monais(bundle, case):
    if case == "largest":
        pytest.importorskip("skimage")
    config = bundle(**CARRIED[case])
    assert_same_masks(config, pack_bundle("bundle", "model"))


def assert_same_masks(config, model, **options):
    """Of a config that MONAI runs, and of a model folder."""
    monai.bundle.ConfigParser(config).get_parsed_content("run")
    Path("scans.csv").write_text("ct,pet\na.nii.gz,b.nii.gz\n")
    scans = "scans.csv" if config["network"].get("in_channels") == 2 else "a.nii.gz"
    out = predict(model, scans, "ours", **options).out
    ours, theirs = (nibabel.as_closest_canonical(nibabel.load(*f.glob("*.nii.gz"))) for f in (out, Path("theirs")))
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-4)
    assert len(np.unique(theirs.dataobj)) > 1
    np.testing.assert_array_equal(ours.dataobj, theirs.dataobj)


def test_too_few_files_are_refused_before_any_is_read(bundle):
    bundle(**CARRIED["channels apart"])
    model = pack_bundle("bundle", "model")
    with pytest.raises(InputError, match=r"a\.nii\.gz: the model takes 2 channels, which no case has"):
        predict(model, "a.nii.gz", "ours")


def test_interpolated_class_numbers_are_rounded(bundle):
    monai.bundle.ConfigParser(bundle(after=[ARGMAX, invert()])).get_parsed_content("run")
    with pytest.warns(UserWarning, match="writes fractions, which the model rounds"):
        model = pack_bundle("bundle", "model")
    ours = nibabel.load(predict(model, "a.nii.gz", "ours").out / "a.nii.gz").get_fdata()
    theirs = nibabel.load("theirs/a.nii.gz").get_fdata()
    assert (abs(theirs - np.rint(theirs)) > 0.1).any()
    assert abs(ours - theirs).max() <= 0.5 + 1e-5


@pytest.mark.parametrize(
    ("target", "regions"),
    [("ConvertToMultiChannelBasedOnBratsClassesd", [[1, 2, 4], [1, 4], [4]]), ("AsDiscreted", [[2], [1], [4]])],
)
def test_regions_nest_as_the_training_targets_do(bundle, target, regions):
    bundle(**CARRIED["regions"])
    Path("bundle/configs/train.json").write_text(json.dumps({"target": step(target, "label")}))
    outputs = {"pred": {"channel_def": {0: "core", 1: "whole", 2: "enhancing"}}}
    Path("bundle/configs/metadata.json").write_text(json.dumps({"network_data_format": {"outputs": outputs}}))
    config = yaml.safe_load((pack_bundle("bundle", "model") / "config.yaml").read_text())
    assert config["classes"] == ["background", "whole", "core", "enhancing"]
    assert config["labels"] == {"values": [0, 2, 1, 4], "regions": regions}
    assert "postprocessing" not in config


def test_an_override_chooses_the_weights_and_their_key(bundle, network, run):
    path = "$@bundle_root + '/models/' + ('fine.pt' if @choice#fine else 'coarse.pt')"
    loader = CHECKPOINT | {"load_path": path, "load_dict": {"average": "@network"}}
    config = bundle(choice={"fine": True}, val_handlers=[loader])
    torch.save({"average": network.state_dict(), **torch.load("bundle/models/model.pt")}, "bundle/models/coarse.pt")
    assert "bundle/models/fine.pt does not exist" in run("pack", "bundle", "--out", "model")[2]
    assert "no choice#fin to set; did you mean" in run("pack", "bundle", "--out", "model", "--set", "choice#fin=no")[2]
    assert "should be ID=VALUE" in run("pack", "bundle", "--out", "model", "--set", "choice")[2]
    assert run("pack", "bundle", "--out", "model", "--set", "choice#fine=false")[0] == 0
    assert_same_masks(config | {"choice": {"fine": False}}, "model")


def test_invertd_leaves_a_normalisation_alone(bundle):
    """MONAI 1.6 would undo it on the mask, so the expected one is from a bundle that normalises by other means."""
    after = [ARGMAX, step("LabelFilterd", "pred", applied_labels=[1, 2]), invert(nearest=True)]
    config = bundle([*loading(), step("NormalizeIntensityd", subtrahend=0.5, divisor=1), SPACING], after)
    config["preprocessing"]["transforms"][2] = step("ShiftIntensityd", offset=-0.5)
    monai.bundle.ConfigParser(config).get_parsed_content("run")
    out = predict(pack_bundle("bundle", "model"), "a.nii.gz", "ours").out
    np.testing.assert_array_equal(nibabel.load(out / "a.nii.gz").dataobj, nibabel.load("theirs/a.nii.gz").dataobj)


def joined(*steps):
    before = [*loading(PAIR), *steps, step("ConcatItemsd", PAIR, name="image")]
    return {"before": before, "sizes": {"in_channels": 2}}


REFUSED = {
    "ScaleIntensity in preprocessing has no keys": {"before": [*loading(), {"_target_": "ScaleIntensity"}]},
    "OneOf in preprocessing has no keys": {"before": [*loading(), {"_target_": "OneOf", "transforms": [SPACING]}]},
    "LoadImaged has reverse_indexing: True": {"before": loading(reader="ITKReader", reverse_indexing=True)},
    "LoadImaged has dtype": {"before": loading(dtype=None)},
    "the reader PydicomReader": {"before": loading(reader="PydicomReader")},
    "has channel_dim: -1": {"before": [step("LoadImaged"), step("EnsureChannelFirstd", channel_dim=-1)]},
    "no channel axis": {"before": [step("LoadImaged")]},
    "Flipd comes before EnsureChannelFirstd": {"before": [step("LoadImaged"), step("Flipd"), loading()[1]]},
    "EnsureTyped has track_meta": {"before": [*loading(), step("EnsureTyped", track_meta=False), SPACING]},
    "preprocessing is lazy": {"preprocessing": {"_target_": "Compose", "transforms": loading(), "lazy": True}},
    "no LoadImaged .* loads image": {"before": loading("ct")},
    "scripts.Mask may make image from ct": {"before": [*loading(), step("scripts.Mask", "ct")]},
    "MeanEnsembled may make image": {"before": [*loading(), step("MeanEnsembled", PAIR, output_key="image")]},
    "MaskIntensityd needs 'ct'": {"before": [*loading(), step("MaskIntensityd", mask_key="ct")]},
    "Flipd changes only some": joined(step("Flipd", "ct")),
    "Rotate90d takes pet, ct one by one": joined(step("Rotate90d", PAIR)),
    "another mode for each channel": joined(SPACING | {"keys": PAIR, "mode": ["nearest", "bilinear"]}),
    "does not undo Spacingd": {"after": [SOFTMAX, invert(key="ct"), ARGMAX]},
    "Invertd has post_func": {"after": [SOFTMAX, invert() | {"post_func": "$abs"}, ARGMAX]},
    "cuts their fractions off.* nearest_interp: true": {"after": [ARGMAX, invert(), SAVE | {"output_dtype": "uint8"}]},
    "SaveImaged resamples": {"after": [ARGMAX, SAVE | {"resample": True}]},
    "saves pred twice": {"after": [ARGMAX, SAVE, invert(nearest=True)]},
    "its evaluator is scripts.Tta": {"evaluator": EVALUATOR | {"_target_": "scripts.Tta"}},
    "SupervisedEvaluator has prepare_batch": {"evaluator": EVALUATOR | {"prepare_batch": "$max"}},
    "SupervisedEvaluator has mode: 'train'": {"evaluator": EVALUATOR | {"mode": "train"}},
    "does not name the network": {"val_handlers": [CHECKPOINT | {"load_path": "a.pt", "load_dict": {"a": "@inferer"}}]},
    "it loads a.pt and b.pt": {"val_handlers": [CHECKPOINT | {"load_path": name} for name in ("a.pt", "b.pt")]},
    "it runs .*network.float": {"evaluator": EVALUATOR | {"_requires_": "@first"}, "first": ["$@network.float()"]},
    "it joins pet, ct, and its network takes 1": {"before": joined()["before"]},
    "it takes 2D images": {"sizes": {"spatial_dims": 2}},
    "Lambdad.func is .* --trust": {"after": [SIGMOID, HALF, MERGE | {"func": "$lambda m: m[[0]] + 2 * m[[1]]"}]},
    "FillHolesd comes after its classes are merged": {"after": [SIGMOID, HALF, MERGE, step("FillHolesd", "pred")]},
    "which value scripts.Merge gives": {"after": [SIGMOID, HALF, step("scripts.Merge", "pred")]},
    "scripts.Mix needs 'ct'": {"before": [*loading(["image", "ct"]), {"_target_": "scripts.Mix", "other": "ct"}]},
    "its handler PostProcessing": {"val_handlers": [{"_target_": "PostProcessing"}]},
    "it runs .*network.half": {"initialize": ["$@network.half()"]},
    "load_path is .* pass --weights": {"val_handlers": [CHECKPOINT | {"load_path": "../elsewhere.pt"}]},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_change_the_masks_is_refused(bundle, message):
    bundle(**REFUSED[message])
    with pytest.raises(InputError, match=rf"inference\.json: .*{message}.*pack --config"):
        pack_bundle("bundle", "model")
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ([invert(), ARGMAX | {"to_onehot": 4}], "leaves 4 channels"),
        ([invert(), ARGMAX, step("ShiftIntensityd", "pred", offset=7)], "not the class numbers 0 to 3"),
        ([invert(), ARGMAX, step("Flipd", "pred")], "does not end on the scan's grid"),
        ([invert(), ARGMAX, step("RandFlipd", "pred")], "RandFlipd in postprocessing is random"),
        ([invert(), invert(), ARGMAX], "needs one Invertd"),
        ([invert(), ARGMAX, step("scripts.Tidy", "pred")], "pass --trust"),
    ],
)
def test_postprocessing_must_give_one_mask_on_the_scans_grid(bundle, after, message):
    bundle(after=after)
    with pytest.raises(InputError, match=message):
        pack_bundle("bundle", "model")
