"""The arguments and flags that several commands take."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from monai_ext.errors import InputError

_DATA_HELP = "A table with image, label and perhaps split; a folder for each class; or a MedMNIST .npz."
_MASKS_HELP = "To score masks: a table whose labels are masks, or a Decathlon or nnU-Net folder."
Data = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA_HELP)]
TestData = Annotated[Path, typer.Argument(metavar="DATA", help=f"{_DATA_HELP} {_MASKS_HELP}")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder from train or pack.")]
NewModel = Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")]
flag = partial(typer.Option, metavar="")  # Otherwise the help shows <bool>, as if a value had to follow.
Trust = Annotated[bool, flag("--trust", help="Let the model folder's config import code and write files.")]
Overwrite = Annotated[bool, flag("--overwrite", help="Replace what is at --out.")]
ImageColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A table's column of scans, if not image. Repeat for channels.")
]
PositiveClass = Annotated[str | None, typer.Option(metavar="NAME", help="Of two classes, the one to be found.")]
LabelColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A table's column of labels. Repeat for yes-or-no columns.")
]
FeatureColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A table's column of a clinical variable. Repeat for each.")
]
RoiClass = Annotated[
    list[str] | None, typer.Option(metavar="NAME|VALUE", help="What in those masks is the region. Repeat for several.")
]
# Lists, so that a repeated flag can be refused. Otherwise its last value would win.
RoiColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A table's column of masks, each a region of interest.")
]
GroupColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME|none", help="A table's column of patients, if it is not recognised.")
]
SplitColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME|none", help="A table's column of splits, if it is not recognised.")
]
Scans = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder of a table's scans, if not its own.")]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda[:N]", help="auto takes CUDA where there is any.")]
Precision = Annotated[Literal["fp32", "bf16"], typer.Option(help="bf16 runs in fp32 on hardware that lacks it.")]
Backend = Annotated[
    Literal["auto", "torch", "openvino"], typer.Option(help="auto takes OpenVINO if it is installed and saves time.")
]
Tta = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Average the scan and N-1 augmentations, if not the model's N.")
]
Folds = Annotated[int | None, typer.Option(metavar="K", min=1, help="Run only a segmenter's first K folds.")]
SkipAir = Annotated[bool, flag("--skip-air", help="Take windows that hold only air for background.")]


def with_single_columns(flags: dict[str, Any]) -> dict[str, Any]:
    """Turn each list of one column into its name, and refuse a longer one."""
    single = {}
    for role in ("roi", "group", "split"):
        if isinstance(names := flags.get(f"{role}_column"), list):
            if len(names) > 1:
                raise InputError(f"--{role}-column is given {len(names)} times ({', '.join(names)}), and takes one")
            single[f"{role}_column"] = names[0] if names else None
    return flags | single


def without(flags: dict[str, Any], what: str, **defaults: Any) -> dict[str, Any]:
    """Leave out the flags that do not apply, and refuse any of them that was given."""
    for name, default in defaults.items():
        if flags[name] != default:
            raise InputError(f"--{'set' if name == 'overrides' else name.replace('_', '-')} is not for {what}")
    return {name: value for name, value in with_single_columns(flags).items() if name not in defaults}
