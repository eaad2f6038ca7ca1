"""An unedited bundle runs with our classes, and gives what it gives under MONAI."""

import inspect
import json
import pkgutil
import subprocess
import sys

import monai.bundle
import monai.transforms
import nibabel
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import monai_ext
from monai_ext import bundle
from monai_ext.transforms import Flipd

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")

KEYS = ["image", "label"]
FLIP = {"_target_": "Flipd", "keys": "image"}
TRAIN = {
    "imports": ["$import glob", "$import json", "$import pathlib", "$from monai.handlers import from_engine"],
    "bundle_root": ".",
    "output_dir": "$@bundle_root + '/eval'",
    "images": "$sorted(glob.glob(@bundle_root + '/data/image*'))",
    "files": "$[{'image': name, 'label': name.replace('/image', '/label')} for name in @images]",
    "device": "$torch.device('cpu')",
    "epochs": 100,
    "network": {
        "_target_": "UNet",
        **{"spatial_dims": 3, "in_channels": 1, "out_channels": 2, "channels": [4, 8], "strides": [2]},
    },
    "train": {
        "deterministic_transforms": [
            {"_target_": "LoadImaged", "keys": KEYS},
            {"_target_": "EnsureChannelFirstd", "keys": KEYS},
            {"_target_": "Orientationd", "keys": KEYS, "axcodes": "RAS"},
            {"_target_": "Spacingd", "keys": KEYS, "pixdim": [1.3, 1.3, 1.3], "mode": ["bilinear", "nearest"]},
            {"_target_": "ScaleIntensityRanged", "keys": "image", "a_min": 0, "a_max": 200, "b_min": 0, "b_max": 1},
            {"_target_": "DivisiblePadd", "keys": KEYS, "k": 2},
        ],
        "random_transforms": [
            {"_target_": "RandCropByPosNegLabeld", "keys": KEYS, "label_key": "label", "spatial_size": [8, 8, 8]},
            "$monai.transforms.RandFlipd(['image', 'label'], prob=0.5)",
        ],
        "preprocessing": {
            "_target_": "Compose",
            "transforms": "$@train#deterministic_transforms + @train#random_transforms",
        },
        "dataset": {"_target_": "CacheDataset", "data": "$@files[1:]", "transform": "@train#preprocessing"},
        "dataloader": {"_target_": "DataLoader", "dataset": "@train#dataset", "batch_size": 2, "shuffle": True},
        "handlers": [
            {"_target_": "ValidationHandler", "validator": "@validate#evaluator", "interval": 1},
            {"_target_": "StatsHandler", "output_transform": "$from_engine(['loss'], first=True)"},
            {
                "_target_": "TensorBoardStatsHandler",
                "log_dir": "@output_dir",
                "output_transform": "$monai.handlers.from_engine(['loss'], first=True)",
            },
        ],
        "trainer": {
            "_target_": "SupervisedTrainer",
            **{"max_epochs": "@epochs", "device": "@device", "network": "@network"},
            "train_data_loader": "@train#dataloader",
            "loss_function": {"_target_": "DiceCELoss", "to_onehot_y": True, "softmax": True},
            "optimizer": {"_target_": "torch.optim.SGD", "params": "$@network.parameters()", "lr": 0.1},
            "train_handlers": "@train#handlers",
        },
    },
    "validate": {
        "preprocessing": {"_target_": "Compose", "transforms": "%train#deterministic_transforms"},
        "dataset": {"_target_": "Dataset", "data": "$@files[:1]", "transform": "@validate#preprocessing"},
        "postprocessing": {
            "_target_": "Compose",
            "transforms": [
                {
                    "_target_": "Invertd",
                    "keys": ["label", "pred"],
                    "transform": "@validate#preprocessing",
                    "orig_keys": "image",
                },
                {"_target_": "AsDiscreted", "keys": ["pred", "label"], "argmax": [True, False], "to_onehot": 2},
            ],
        },
        "handlers": [
            {"_target_": "StatsHandler", "iteration_log": False},
            {"_target_": "TensorBoardStatsHandler", "log_dir": "@output_dir", "iteration_log": False},
            {
                "_target_": "CheckpointSaver",
                **{"save_dir": "@output_dir", "save_dict": {"model": "@network"}},
                **{"save_final": True, "final_filename": "model.pt"},
            },
        ],
        "evaluator": {
            "_target_": "SupervisedEvaluator",
            **{"device": "@device", "network": "@network", "postprocessing": "@validate#postprocessing"},
            "val_data_loader": {"_target_": "DataLoader", "dataset": "@validate#dataset"},
            "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [8, 8, 8], "sw_batch_size": 8},
            "key_val_metric": {"dice": {"_target_": "MeanDice", "output_transform": "$from_engine(['pred', 'label'])"}},
            "val_handlers": "@validate#handlers",
        },
    },
    "initialize": ["$monai.utils.set_determinism(seed=123)"],
    "run": ["$@train#trainer.run()"],
}
REPORT = {
    "built": "$[@train#preprocessing, *@train#preprocessing.transforms, *@validate#preprocessing.transforms,"
    " @train#dataset, @train#dataloader, *@train#handlers, *@validate#postprocessing.transforms, @network]",
    "classes": "$[[type(one).__module__, type(one).__name__] for one in @built]",
    "finalize": ["$pathlib.Path(@output_dir, 'built.json').write_text(json.dumps(@classes))"],
}


def write(path, config):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config))
    return str(path)


def command(library, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", f"{library}.bundle", *arguments], capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done


def curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(one.step, one.value) for one in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_a_training_bundle_gives_monais_result_with_our_classes(tmp_path):
    root, random = tmp_path / "bundle", np.random.default_rng(0)
    (root / "data").mkdir(parents=True)
    for case in range(5):
        label = np.zeros((20, 18, 12), np.uint8)
        label[4 + case : 12 + case, 5:12, 3:9] = 1
        image = (100 * label + random.uniform(10, 90, label.shape)).astype(np.float32)
        for name, values in zip(KEYS, (image, label), strict=True):
            nibabel.save(nibabel.Nifti1Image(values, np.diag([-1, 1.1, 1.7, 1])), root / f"data/{name}{case}.nii.gz")
    files = [write(root / "configs/train.json", TRAIN), write(root / "configs/report.json", REPORT)]
    write(root / "configs/metadata.json", {"version": "0.1.0"})
    before = {path: path.read_bytes() for path in root.rglob("*.*")}

    arguments = ["run", "--config_file", str(files), "--bundle_root", str(root), "--epochs", "2"]
    arguments += ["--train#deterministic_transforms#5#_target_", "monai.transforms.DivisiblePadD"]
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    command("monai", *arguments, "--output_dir", str(theirs))
    done = command("monai_ext", *arguments, "--output_dir", str(ours))

    assert "more than 1 component" not in done.stderr
    assert {path: path.read_bytes() for path in root.rglob("*.*")} == before
    torch.testing.assert_close(torch.load(ours / "model.pt"), torch.load(theirs / "model.pt"), atol=1e-4, rtol=0)
    assert len(curves(ours)["Loss"]) == 4
    for tag in ("Loss", "dice"):
        np.testing.assert_allclose(curves(ours)[tag], curves(theirs)[tag], atol=1e-3)

    monais, built = (json.loads((folder / "built.json").read_text()) for folder in (theirs, ours))
    assert all(module.startswith("monai.") for module, _ in monais)
    for (module, name), found in zip(monais, built, strict=True):
        assert found == [pkgutil.resolve_name(f"{module.replace('monai', 'monai_ext', 1)}:{name}").__module__, name]
    replaced = {name for module, name in built if module.startswith("monai_ext.")}
    assert replaced >= {"Compose", "Spacingd", "DivisiblePadd", "RandFlipd", "Invertd", "TensorBoardStatsHandler"}


@pytest.mark.parametrize(
    "config",
    [
        {"it": FLIP},
        {"it": FLIP | {"_target_": "monai.transforms.Flipd"}},
        {"it": FLIP | {"_target_": "monai.transforms.FlipDict"}},
        {"it": FLIP | {"_target_": "monai.transforms.spatial.dictionary.Flipd"}},
        {"it": FLIP | {"_target_": "monai_ext.transforms.Flipd"}},
        {"it": FLIP | {"_target_": "$monai.transforms.Flipd"}},
        {"it": FLIP | {"_target_": "@name"}, "name": "Flipd"},
        {"it": "%other", "other": FLIP},
        {"it": "$@maker('image')", "maker": {"_target_": "Flipd", "_mode_": "callable"}},
        {"it": "$monai.transforms.Flipd('image')"},
        {"it": "$[monai.transforms.spatial.dictionary.Flipd(key) for key in 'ab'][0]"},
        {"it": "$monai.transforms.Flipd('image')", "imports": ["$import monai"]},
        {"it": "$m.transforms.Flipd('image')", "imports": ["$import monai as m"]},
        {"it": "$mt.Flipd('image')", "imports": ["$import monai.transforms as mt"]},
        {"it": "$transforms.Flipd('image')", "imports": ["$from monai import transforms"]},
        {"it": "$Flipd('image')", "imports": ["$from monai.transforms import Flipd"]},
        {"it": "$F('image')", "imports": ["$from monai.transforms.spatial.dictionary import Flipd as F"]},
        {"it": "$@cls('image')", "cls": "$from monai.transforms import Flipd"},
    ],
    ids=json.dumps,
)
def test_each_way_to_name_a_class_builds_ours(config):
    assert type(bundle.ConfigParser(json.loads(json.dumps(config))).get_parsed_content("it")) is Flipd
    if "monai_ext" not in str(config):
        assert type(monai.bundle.ConfigParser(config).get_parsed_content("it")) is monai.transforms.Flipd


def test_what_is_no_class_of_ours_is_left_alone():
    config = {
        "text": "monai.transforms.Flipd",
        "in_expression": "$'monai.transforms.Flipd'",
        "loss": {"_target_": "TverskyLoss"},
        "layer": {"_target_": "torch.nn.ReLU"},
        "off": FLIP | {"_disabled_": True},
        "kept": FLIP | {"_target_": "$__import__('monai').transforms.Flipd"},
        "version": "$monai.__version__",
    }
    get = bundle.ConfigParser(config).get_parsed_content
    assert get("text") == get("in_expression") == "monai.transforms.Flipd"
    assert (type(get("loss")), type(get("layer")), get("off")) == (monai.losses.TverskyLoss, torch.nn.ReLU, None)
    assert type(get("kept")) is monai.transforms.Flipd
    assert get("version") == monai.__version__


def test_the_config_stays_as_written_and_can_change():
    parser = bundle.ConfigParser({"it": dict(FLIP)})
    assert type(parser.it) is Flipd
    assert parser["it"] == FLIP
    parser["it#_target_"] = "RandFlipd"
    assert type(parser.it) is monai_ext.transforms.RandFlipd


def test_globals_of_the_callers_own():
    parser = bundle.ConfigParser({"it": "$mt.Flipd(key[0])"}, globals={"mt": "monai.transforms", "key": ["image"]})
    assert type(parser.it) is Flipd
    assert bundle.ConfigParser(globals=False).globals == {}


def test_a_mistake_is_reported_as_monai_reports_it():
    with pytest.raises(ModuleNotFoundError, match=r"Cannot locate .*'monai\.transforms\.Flopd'"):
        bundle.ConfigParser({"it": {"_target_": "monai.transforms.Flopd"}}).get_parsed_content("it")
    with pytest.raises(RuntimeError, match=r"Failed to instantiate component 'monai_ext\..*Flipd' with keywords: kes"):
        bundle.ConfigParser({"it": {"_target_": "Flipd", "kes": "image"}}).get_parsed_content("it")


@pytest.fixture
def prints_its_flip(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))  # A run adds the bundle's folder.
    return write(tmp_path / "config.json", {"it": FLIP, "run": "$print('built', type(@it).__module__)"})


@pytest.mark.parametrize("function", ["run", "run_workflow"])
@pytest.mark.parametrize("in_args_file", [False, True])
@pytest.mark.parametrize("name", [None, "ConfigWorkflow", "monai.bundle.workflows.ConfigWorkflow"])
def test_each_way_to_run_builds_ours(function, in_args_file, name, prints_its_flip, tmp_path, capsys):
    arguments = {"config_file": prints_its_flip} | ({"workflow_name": name} if name else {})
    getattr(bundle, function)(
        **({"args_file": write(tmp_path / "args.json", arguments)} if in_args_file else arguments)
    )
    assert f"built {Flipd.__module__}\n" in capsys.readouterr().out


def test_a_workflow_of_the_users_own_is_the_one_that_runs(prints_its_flip):
    class Own(bundle.ConfigWorkflow):
        pass

    workflow = bundle.create_workflow(Own, prints_its_flip)
    assert (type(workflow), type(workflow.parser.it)) == (Own, Flipd)
    assert type(bundle.create_workflow(monai.bundle.ConfigWorkflow, prints_its_flip)) is bundle.ConfigWorkflow
    with pytest.raises(ValueError, match="cannot locate specified workflow class: Nothing"):
        bundle.create_workflow("Nothing", prints_its_flip)


def test_merged_files_macros_and_overrides(tmp_path):
    other = write(tmp_path / "other.json", {"flip": FLIP})
    first = write(tmp_path / "first.json", {"steps": [f"%{other}#flip", None]})
    second = write(tmp_path / "second.json", {"+steps": [FLIP]})
    workflow = bundle.create_workflow(config_file=[first, second], **{"steps#1": dict(FLIP)})
    assert [type(step) for step in workflow.parser.get_parsed_content("steps")] == 3 * [Flipd]


def test_tracking_saves_the_bundles_own_text_and_adds_our_handler(tmp_path):
    config = {"imports": ["$import monai"], "output_dir": f"${str(tmp_path / 'out')!r}", "trainer": {}, "handlers": []}
    tracking = {
        "handlers_id": {"trainer": {"id": "trainer", "handlers": "handlers"}},
        "configs": {"trainer": {"_target_": "StatsHandler"}},
    }
    workflow = bundle.create_workflow(config_file=write(tmp_path / "config.json", config), tracking=tracking)
    assert type(workflow.parser.get_parsed_content("handlers#0")) is monai_ext.handlers.StatsHandler
    (saved,) = (tmp_path / "out").iterdir()
    assert json.loads(saved.read_text())["handlers"] == [{"_target_": "StatsHandler"}]


@pytest.mark.parametrize("name", ["ConfigParser", "ConfigWorkflow", "create_workflow", "run", "run_workflow"])
def test_the_arguments_are_monais(name):
    def described(library):
        return [
            (one.name, one.kind, one.default)
            for one in inspect.signature(getattr(library, name)).parameters.values()
            if one.name != "workflow"  # 1.4 has deprecated it.
        ]

    assert getattr(bundle, name) is not getattr(monai.bundle, name)
    assert described(bundle) == described(monai.bundle)


def test_the_other_commands_are_monais(tmp_path):
    assert bundle.ckpt_export is monai.bundle.ckpt_export
    command("monai_ext", "init_bundle", str(tmp_path / "new"))
    assert "network_def" in json.loads((tmp_path / "new/configs/inference.json").read_text())


@pytest.mark.filterwarnings("error:.*on every read")
@pytest.mark.parametrize("dataset", ["CacheDataset", "PersistentDataset"])
def test_a_lambda_depends_only_on_the_references_that_it_names(tmp_path, dataset):
    def read(factor, unrelated):
        scale = {"_target_": "Lambdad", "keys": "image", "func": "$lambda x: x * @factor"}
        steps = [scale, {"_target_": "RandFlipd", "keys": "image", "prob": 0}]
        built = {"_target_": dataset, "data": "$[{'image': np.ones((1, 2, 2))}]", "transform": steps}
        built |= {"cache_dir": str(tmp_path)} if dataset == "PersistentDataset" else {"progress": False}
        parser = bundle.ConfigParser({"factor": factor, "unrelated": unrelated, "dataset": built})
        parser.get_parsed_content("unrelated")
        return parser.get_parsed_content("dataset")[0]["image"].max().item()

    assert [read(2, "a"), read(2, "b"), read(3, "b")] == [2, 2, 3]
    assert len(list(tmp_path.iterdir())) == (2 if dataset == "PersistentDataset" else 0)
