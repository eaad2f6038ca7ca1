"""Training pipelines from a clone of MONAI's tutorials.

Each file's imports, classes and functions are run, with ``monai`` replaced in the imports alone, and then the
statement that makes its transforms. The dataset's class and the batch size are the tutorial's, on one generated case.
"""

import ast
import contextlib
import functools
import json
import re
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from monai.transforms import MapTransform

from benchmarks.outside.comparing import Pipeline, compare
from benchmarks.outside.generated import case


class Tutorial(NamedTuple):
    file: str
    scan: str
    dataset: str
    batch_size: int
    keys: tuple[str, ...] = ("image", "label")  # Those that hold "seg" or "label" get the label's file.
    chains: tuple[str, ...] = ("train_transforms",)  # The variables that it keeps its transforms in.
    classes: int = 2
    setup: str = ""  # What its transforms need from parts of the file that are not run.


PAIR, IMG_SEG = ("train_imtrans", "train_segtrans"), ("img", "seg")
HANDS, LUNGS = ("fixed_hand", "moving_hand"), ("fixed_image", "moving_image", "fixed_label", "moving_label")
BRATS = {"chains": ("train_transform",), "classes": 5}
TUTORIALS = {
    "2D classification": Tutorial("2d_classification/mednist_tutorial.ipynb", "JPEG", "Dataset", 300, ()),
    "2D registration": Tutorial("2d_registration/registration_mednist.ipynb", "JPEG", "CacheDataset", 16, HANDS),
    "2D restoration": Tutorial(
        "2d_regression/image_restoration.ipynb",
        "JPEG",
        "CacheDataset",
        16,
        ("original_hand", "noisy_hand"),
        setup="img_keys = ['original_hand', 'noisy_hand']; degradation_key = 'noisy_hand'",
    ),
    "2D segmentation, arrays": Tutorial(
        "2d_segmentation/torch/unet_training_array.py", "PNG", "ArrayDataset", 4, (), PAIR
    ),
    "2D segmentation, dicts": Tutorial("2d_segmentation/torch/unet_training_dict.py", "PNG", "Dataset", 2, IMG_SEG),
    "3D classification, arrays": Tutorial(
        "3d_classification/torch/densenet_training_array.py", "head MR", "ImageDataset", 2, ()
    ),
    "3D classification, dicts": Tutorial(
        "3d_classification/torch/densenet_training_dict.py", "head MR", "Dataset", 2, ("img",)
    ),
    "3D registration": Tutorial("3d_registration/paired_lung_ct.ipynb", "small CT", "CacheDataset", 1, LUNGS),
    "3D segmentation, arrays": Tutorial(
        "3d_segmentation/torch/unet_training_array.py", "spheres", "ImageDataset", 4, (), PAIR
    ),
    "3D segmentation, dicts": Tutorial("3d_segmentation/torch/unet_training_dict.py", "spheres", "Dataset", 2, IMG_SEG),
    "BraTS": Tutorial("3d_segmentation/brats_segmentation_3d.ipynb", "four-channel MR", "Dataset", 1, **BRATS),
    "Swin UNETR on BraTS": Tutorial(
        "3d_segmentation/swin_unetr_brats21_segmentation_3d.ipynb",
        "MR in four files",
        "Dataset",
        2,
        setup="roi = (128, 128, 128)",
        **BRATS,
    ),
    "Spleen": Tutorial("3d_segmentation/spleen_segmentation_3d.ipynb", "abdominal CT", "CacheDataset", 2),
    "UNETR on BTCV": Tutorial(
        "3d_segmentation/unetr_btcv_segmentation_3d.ipynb", "abdominal CT", "CacheDataset", 1, classes=14
    ),
    "Mixed precision": Tutorial("acceleration/automatic_mixed_precision.ipynb", "abdominal CT", "CacheDataset", 2),
    "Self-supervised ViT": Tutorial(
        "self_supervised_pretraining/vit_unetr_ssl/ssl_train.ipynb", "abdominal CT", "Dataset", 4, ("image",)
    ),
    "DynUNet": Tutorial(
        "modules/dynunet_pipeline/transforms.py",
        "hippocampus",
        "CacheDataset",
        9,
        classes=3,
        setup="train_transforms = get_task_transforms('train', '04', 1, 1, 1)",
    ),
}


def run(folder: Path, names: Sequence[str], rounds: int, profiled: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [name for name in TUTORIALS if not names or any(part in name for part in names)]
        if not chosen:
            raise SystemExit(f"no tutorial is among {names}: choose from {', '.join(TUTORIALS)}")
        compare([pipeline_of(folder, name, Path(scratch)) for name in chosen], rounds, profiled, mean_target=4, floor=1)


def pipeline_of(folder: Path, name: str, scratch: Path) -> Pipeline:
    return Pipeline(name, TUTORIALS[name].scan, functools.partial(build, folder, TUTORIALS[name], scratch))


def build(folder: Path, tutorial: Tutorial, scratch: Path, library: str) -> tuple:
    data, chains = import_module(f"{library}.data"), _chains(folder / tutorial.file, tutorial, library)
    image, label = case(scratch, tutorial.scan, tutorial.classes).values()
    if tutorial.dataset == "ArrayDataset":
        dataset = data.ArrayDataset([image], chains[0], [label], chains[1])
    elif tutorial.dataset == "ImageDataset":
        second = {"seg_files": [label], "seg_transform": chains[1]} if len(chains) == 2 else {"labels": [0]}
        dataset = data.ImageDataset([image], transform=chains[0], **second)
    else:
        item = {key: label if re.search("seg|label", key) else image for key in tutorial.keys} or image
        dataset = getattr(data, tutorial.dataset)([item], chains[0])
    return data.DataLoader(dataset, batch_size=tutorial.batch_size, sampler=[0] * tutorial.batch_size), chains


def _chains(file: Path, tutorial: Tutorial, library: str) -> list:
    tree = ast.parse(_source(file))
    names = {"MapTransform": MapTransform}  # One tutorial imports it from a module that no longer has it.

    def execute(text: str) -> None:
        exec(text, names)

    sys.path.insert(0, str(file.parent))
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            text = re.sub(r"^from monai\b", f"from {library}", ast.unparse(node))
            with contextlib.suppress(ImportError):  # Its plots and networks may need more packages.
                execute(f"import {library} as monai" if text == "import monai" else text)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            with contextlib.suppress(NameError):
                execute(ast.unparse(node))
    sys.path.pop(0)
    execute(tutorial.setup)
    for node in ast.walk(tree):
        name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else None
        if name in tutorial.chains and name not in names and "Compose" in ast.unparse(node.value):
            execute(ast.unparse(node))
    return [names[name] for name in tutorial.chains]


def _source(file: Path) -> str:
    """A script, or a notebook's code without its shell commands and magics."""
    text = file.read_text(encoding="utf-8")
    if file.suffix == ".ipynb":
        text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code")
    return re.sub(r"(?m)^(\s*)[!%].*", r"\1pass", text)
