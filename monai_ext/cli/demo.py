"""``monai-ext demo``"""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

from monai_ext.cli.options import Overwrite
from monai_ext.cli.output import finish, say
from monai_ext.cli.run_folder import say_where_the_run_is


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    task: Annotated[
        Literal["classification", "segmentation"], typer.Option(help="Name each crop's structure, or mask its tissues.")
    ] = "classification",
    overwrite: Overwrite = False,
) -> None:
    """Train and predict on crops of a brain template, offline."""
    say(done := import_module(f"monai_ext.{task}").demo(out, overwrite=overwrite, progress=True))
    say_where_the_run_is(out / "model")
    finish(done.failures)
