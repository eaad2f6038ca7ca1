"""``monai-ext pack``"""

from pathlib import Path
from typing import Annotated

import typer

from monai_ext import classification
from monai_ext.cli.options import ImageColumn, NewModel, Overwrite, Scans


def command(
    config: Annotated[Path, typer.Option(metavar="FILE", help="YAML or JSON: classes, network and preprocessing.")],
    weights: Annotated[Path, typer.Option(metavar="CHECKPOINT", help="A file from torch.save, or safetensors.")],
    out: NewModel,
    key: Annotated[
        str | None, typer.Option(help="Which entry to take, if the checkpoint has several networks.")
    ] = None,
    trained_on: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="Training scans, so that scans unlike them get a warning.")
    ] = None,
    image_column: ImageColumn = None,
    scans: Scans = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a checkpoint that you have into a model folder."""
    classification.pack(**locals())
    print(f"Wrote the model to {out}.")
    if trained_on is None:
        print("Without --trained-on, it cannot warn of scans that are unlike those it was trained on.")
