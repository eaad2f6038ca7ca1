"""The training dataset of each 3D bundle in a folder, such as ``models`` in a clone of MONAI's model zoo.

A bundle is a program: this runs its expressions and its scripts. The transforms, the dataset's class, the batch size
and the collation are the bundle's own. Its list of files becomes one generated case, which a cache holds whole.
"""

import contextlib
import functools
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from monai.bundle import ConfigParser
from monai.utils import ensure_tuple

from benchmarks.outside.comparing import Pipeline, compare
from benchmarks.outside.generated import case, decathlon

# The first of these patterns that is found in a bundle's modality and task chooses its scan.
SCANS = {
    "brats": "four-channel MR",
    "brain tumor": "MR in four files",
    "brain": "brain MR",
    "prostate": "prostate MR",
    "^ct .*lung": "chest CT",
    "^ct ": "abdominal CT",
    "": "spheres",
}
NODULES = {"box": [[120.0, 150.0, 100.0, 12.0, 12.0, 10.0], [230.0, 200.0, 180.0, 8.0, 7.0, 8.0]], "label": [0, 0]}


def run(folder: Path, names: Sequence[str], rounds: int, profiled: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        found = (pipeline_of(bundle, Path(scratch)) for bundle in sorted(folder.resolve().iterdir()))
        chosen = [one for one in found if one and (not names or any(name in one.name for name in names))]
        if not chosen:
            raise SystemExit(f"{folder} holds no 3D bundle with a training config{f' among {names}' if names else ''}")
        compare(chosen, rounds, profiled, mean_target=10, floor=3)


def pipeline_of(bundle: Path, scratch: Path) -> Pipeline | None:
    """None for what is no bundle of a 3D network, or has no training config."""
    configs = sorted((bundle / "configs").glob("train*.*"), key=lambda path: ("_" in path.stem, "-" in path.stem, path))
    metadata = json.loads((bundle / "configs/metadata.json").read_text()) if configs else {}
    if "network_data_format" not in metadata:
        return None
    given, result = (next(iter(metadata["network_data_format"][part].values())) for part in ("inputs", "outputs"))
    if len(given.get("spatial_shape", ())) != 3:
        return None
    about = f"{given.get('modality')} {metadata['task']}".lower()
    scan = next(kind for pattern, kind in SCANS.items() if re.search(pattern, about))
    classes = 5 if "four" in scan else max(result["num_channels"], 2)
    return Pipeline(bundle.name, scan, functools.partial(build, configs[0], scan, classes, scratch))


def build(config: Path, scan: str, classes: int, scratch: Path, library: str) -> tuple:
    parser, root = import_module(f"{library}.bundle").ConfigParser(), config.parents[1]
    parser.read_config(config)
    parser["bundle_root"] = str(root)
    dataset, loader = (
        ("train#dataset", "train#dataloader") if "train" in parser else ("train_dataset", "train_dataloader")
    )
    with scripts_of(root):
        parser["imports"] = [line for line in parser.get("imports", []) if _can_run(line)]
        parser["benchmark_transform"] = parser[f"{dataset}#transform"]
        files, settings = case(scratch, scan, classes), parser[dataset]
        if "task" in settings:
            settings["root_dir"] = str(decathlon(scratch, settings["task"], files))
        else:
            settings["data"] = [_item(parser.get_parsed_content("benchmark_transform"), files)]
        own = {"cache_rate": 1.0, "num_workers": 1, "cache_dir": tempfile.mkdtemp(dir=scratch)}
        settings |= {name: own[name] for name in own if name in settings}
        parser.parse()
        options = {
            name: parser.get_parsed_content(f"{loader}#{name}")
            for name in ("batch_size", "collate_fn")
            if name in parser[loader]
        }
        built = parser.get_parsed_content(dataset)
    data = import_module(f"{library}.data")
    return data.DataLoader(built, sampler=[0] * options.get("batch_size", 1), **options), [built.transform]


def _item(chain, files: dict[str, str]) -> dict:
    """A file for each key that the chain's first step loads, and boxes for a detector."""
    item = {key: files["label" if "label" in key else "image"] for key in chain.transforms[0].keys}
    return (
        item | NODULES if any("box" in ensure_tuple(getattr(step, "keys", ())) for step in chain.transforms) else item
    )


def _can_run(line: str) -> bool:
    """A bundle's networks and handlers may need packages that its dataset does not."""
    try:
        ConfigParser({"line": line}).get_parsed_content("line")
    except (ImportError, AttributeError):
        return False
    return True


@contextlib.contextmanager
def scripts_of(root: Path) -> Iterator[None]:
    """Every bundle calls its own package ``scripts``."""
    sys.path.insert(0, str(root))
    try:
        yield
    finally:
        sys.path.remove(str(root))
        for name in [name for name in sys.modules if name.partition(".")[0] == "scripts"]:
            del sys.modules[name]
