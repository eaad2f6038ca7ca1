"""The folds of a results folder, and what their checkpoints hold."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from monai_ext.errors import InputError
from monai_ext.models.weights import Weights, read_torch_file, unwrapped

FINAL = "checkpoint_final.pth"

# nnU-Net's own variants are named for their augmentation, loss, optimiser or length. Only BN changes the network.
_OWN_TRAINER = re.compile(
    r"nnUNet_?Trainer(_?(\d+ep(ochs?)?|(No|no)(Mirroring|DA|DeepSupervision|Dummy2DDA|Smooth|DataLoading)|onlyMirror01"
    r"|DA5|DA|Seg|[Oo]rd0|(Dice|CE|Top[Kk]10)+Loss|LS01|(Vanilla)?Ada[mn]|\den\d|CosAnneal|warmup|Benchmark|BS8|BN"
    r"|probabilisticOversampling(_\d+)?))*"
)
_DUPLICATE = re.compile(r"^decoder\.encoder\.|\.all_modules\.")  # nnU-Net stores a layer under each of its names.
_NAMES = {
    r"^encoder\.stem\.convs\.": "stem.",
    r"^encoder\.stages\.(\d+)\.(0\.convs|blocks)\.": r"encoder.\1.",
    r"\.conv1\.": ".first.",
    r"\.conv2\.": ".second.",
    r"\.skip\.\d\.": ".projection.0.",
    r"^decoder\.stages\.(\d+)\.convs\.": r"decoder.\1.",
    r"^decoder\.transpconvs\.": "upsampling.",
}
_HEAD = re.compile(r"decoder\.seg_layers\.(\d+)\.(\w+)")


class Checkpoint(NamedTuple):
    path: Path
    weights: Weights
    """Under the names of `NnUNet`."""
    trainer: str
    configuration: str
    mirror_axes: list[int]


def checkpoint_paths(folder: Path, folds: Sequence[int | str] | None, name: str) -> list[Path]:
    """By default those of all numbered folds, or without any, that of the fold which had all the scans."""
    present = [path.name.removeprefix("fold_") for path in folder.glob("fold_*") if path.is_dir()]
    numbered = sorted(filter(str.isdecimal, present), key=int)
    chosen = list(dict.fromkeys(map(str, folds or numbered or ["all" if "all" in present else 0])))
    paths = [folder / f"fold_{fold}" / name for fold in chosen]
    for path in paths:
        if not path.is_file():
            whole = [fold for fold in sorted(present) if (folder / f"fold_{fold}" / name).is_file()]
            hints = [f"choose among the folds {', '.join(whole)} with --fold"] * bool(whole)
            hints += [f"pass --weights {other.name}" for other in sorted(path.parent.glob("checkpoint_*.pth"))[:1]]
            raise InputError(f"{path} does not exist" + f"; {', or '.join(hints)}" * bool(hints))
    return paths


def read_fold(path: Path) -> Checkpoint:
    stored = read_torch_file(path)
    try:
        mirrored = sorted(set(map(int, stored.get("inference_allowed_mirroring_axes") or ())))
        about = str(stored["trainer_name"]), str(stored["init_args"]["configuration"]), mirrored
        return Checkpoint(path, _renamed(stored["network_weights"]), *about)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        lacks = f": it has no {error.args[0]}" if isinstance(error, KeyError) else ""
        raise InputError(f"{path} is not a checkpoint of nnU-Net v2{lacks}") from None


def check_trainer(name: str, path: Path) -> None:
    """A trainer is code. It can change a layer that has no weights, which would leave no trace in its checkpoint."""
    if not _OWN_TRAINER.fullmatch(name):
        raise InputError(
            f"{path}: the trainer {name} may build its own network, which pack cannot reproduce; "
            "if it keeps the network of its plans, pass --trainer nnUNetTrainer"
        )


def _renamed(stored: Mapping[str, torch.Tensor]) -> Weights:
    """Of the outputs for deep supervision, only the last is used in prediction."""
    weights, heads = {}, dict[int, Weights]()
    for name, tensor in stored.items():
        if head := _HEAD.fullmatch(name := unwrapped(name)):
            heads.setdefault(int(head[1]), {})[f"head.{head[2]}"] = tensor.detach()
        elif not _DUPLICATE.search(name):
            for theirs, ours in _NAMES.items():
                name = re.sub(theirs, ours, name)
            weights[name] = tensor.detach()
    return weights | heads.get(max(heads, default=0), {})
