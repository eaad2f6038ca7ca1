"""``monai-ext demo``"""

from pathlib import Path
from typing import Annotated

import typer

from monai_ext.cli.options import Overwrite
from monai_ext.cli.output import finish
from monai_ext.cli.run_folder import say_where_the_run_is


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")], overwrite: Overwrite = False
) -> None:
    """Train and predict on crops of a brain template, offline."""
    from monai_ext import classification

    done = classification.demo(out, overwrite=overwrite, progress=True)
    print(f"Accuracy {done.metrics['accuracy']:.3f} on {done.count} crops from the hemisphere it did not train on.")
    print("The template is symmetric, and one brain shows the workflow, not clinical accuracy.")
    print(f"Wrote {out / 'crops'}, {out / 'model'} and {out / 'predictions.csv'}.")
    say_where_the_run_is(out / "model")
    finish(done.failures)
