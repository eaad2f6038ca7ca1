"""``monai-ext preview``"""

from pathlib import Path
from typing import Annotated

import typer

from monai_ext.cli.options import Trust


def command(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="It goes under the key image.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The PNG picture to write.")],
    label: Annotated[Path | None, typer.Option(metavar="MASK", help="A mask to outline, under the key label.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A list of transforms or a model's config. Default: RandWarpd.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many samples to draw.")] = 5,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For the random transforms.")] = 0,
    trust: Trust = False,
) -> None:
    """Draw a scan and augmented samples of it."""
    from monai_ext.preview import preview_pipeline

    preview_pipeline(scan, out, label=label, config=config, count=count, seed=seed, trust=trust)
    print(f"Wrote {out}.")
