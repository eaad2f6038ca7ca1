"""Results folders to compare on: seeded under real plans, or briefly trained on the hippocampus."""

import json
import shutil
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.nnunet_folders import peer
from benchmarks.segmenters.runs import once

_TRAINING_SCANS, _TEST_SCANS = 30, 10
_PLAIN = {"labels": {"background": 0, "anterior": 1, "posterior": 2}}
_REGIONS = {
    "labels": {"background": 0, "hippocampus": [1, 2], "posterior": 2},
    "regions_class_order": [1, 2],
    "overwrite_image_reader_writer": "NibabelIOWithReorient",
}


class Peer(NamedTuple):
    python: Sequence[str]
    work: Path

    def run(self, record: Path, *arguments: object) -> dict[str, float]:
        record.parent.mkdir(parents=True, exist_ok=True)
        return once([*self.python, peer.__file__, *arguments], record)

    def seeded(
        self, name: str, archive: Path, configuration: str, edit: Callable[[dict, dict], None] | None = None
    ) -> Path:
        """One fold without mirroring. ``archive`` is a zip file with a plans.json and a dataset.json."""
        folder, files = self.work / name / "results", ("plans.json", "dataset.json")
        with zipfile.ZipFile(archive) as zipped:
            inside = {Path(path).name: path for path in zipped.namelist()}
            documents = [json.loads(zipped.read(inside[file])) for file in files]
        if edit:
            edit(*documents)
        folder.mkdir(parents=True, exist_ok=True)
        for file, document in zip(files, documents, strict=True):
            (folder / file).write_text(json.dumps(document))
        self.run(self.work / name / "seed.json", "seed", folder, configuration, 1)
        return folder

    def trained(self, data: Path, residual: bool, configuration: str, folds: int, steps: int) -> tuple[Path, Path]:
        """The results folder and a folder of other scans. The residual network has regions and reorients its scans."""
        home = self.work / ("hippocampus_residual" if residual else "hippocampus_plain")
        raw, files = home / "raw" / "Dataset001_Task", sorted(path.name for path in (data / "images").glob("*.nii.gz"))
        for part, names in (("Tr", files[:_TRAINING_SCANS]), ("Ts", files[-_TEST_SCANS:])):
            for kind, ending in (("images", "_0000.nii.gz"), ("labels", ".nii.gz")):
                (raw / f"{kind}{part}").mkdir(parents=True, exist_ok=True)
                for name in names:
                    shutil.copyfile(data / kind / name, raw / f"{kind}{part}" / name.replace(".nii.gz", ending))
        about = {"channel_names": {"0": "MRI"}, "numTraining": _TRAINING_SCANS, "file_ending": ".nii.gz"}
        (raw / "dataset.json").write_text(json.dumps(about | (_REGIONS if residual else _PLAIN)))
        self.run(home / "plan.json", "plan", home, *["nnUNetPlannerResEncM"] * residual)
        for fold in range(folds):
            self.run(home / f"train_{configuration}_{fold}.json", "train", home, configuration, fold, steps)
        (folder,) = home.glob(f"results/*/*__{configuration}")
        return folder, raw / "imagesTs"


def as_old_plans(plans: dict, dataset: dict) -> None:
    """Put a plain network in the words of nnU-Net 2.0 to 2.2, with the reader that TotalSegmentator's models have."""
    plans["image_reader_writer"] = "NibabelIOWithReorient"
    for configuration in plans["configurations"].values():
        if arguments := configuration.pop("architecture", {}).get("arch_kwargs"):
            configuration |= {
                "UNet_class_name": "PlainConvUNet",
                "UNet_base_num_features": arguments["features_per_stage"][0],
                "unet_max_num_features": arguments["features_per_stage"][-1],
                "n_conv_per_stage_encoder": arguments["n_conv_per_stage"],
                "n_conv_per_stage_decoder": arguments["n_conv_per_stage_decoder"],
                "num_pool_per_axis": [sum(n > 1 for n in axis) for axis in zip(*arguments["strides"], strict=True)],
                "pool_op_kernel_sizes": arguments["strides"],
                "conv_kernel_sizes": arguments["kernel_sizes"],
            }


def archive_of(plans: Path, encoder: str, task: str) -> Path:
    """In a clone of AutoNNUnet."""
    (archive,) = (plans / "results_zipped" / f"baseline_{encoder}").glob(f"*_{task}.zip")
    return archive
