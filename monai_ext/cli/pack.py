"""``monai-ext pack``"""

from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

import monai_ext
from monai_ext.cli.options import GroupColumn, ImageColumn, NewModel, Overwrite, Scans, SplitColumn, flag, without
from monai_ext.cli.run_folder import run_folder_of
from monai_ext.errors import InputError
from monai_ext.io.documents import read_value

_OF_A_BUNDLE = {"bundle": None, "config_file": None, "overrides": None, "trust": False}


def command(
    out: NewModel,
    bundle: Annotated[
        Path | None, typer.Argument(metavar="[BUNDLE]", help="A MONAI bundle, in place of --config.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML or JSON: classes, network and preprocessing.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="CHECKPOINT", help="A file from torch.save, or safetensors.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(help="Which entry to take, if the checkpoint has several networks.")
    ] = None,
    trained_on: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="Its training data, to notice leaks and unlike scans.")
    ] = None,
    image_column: ImageColumn = None,
    group_column: GroupColumn = None,
    split_column: SplitColumn = None,
    scans: Scans = None,
    config_file: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A bundle's config, if not inference.json. Repeatable.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="ID=VALUE", help="Change an entry of a bundle. Repeatable.")
    ] = None,
    trust: Annotated[bool, flag("--trust", help="Run the bundle's expressions and scripts.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Turn a checkpoint or a bundle into a model folder."""
    flags = dict(locals()) | {"config_file": config_file or None, "overrides": _by_id(overrides)}
    if bundle is None and (config is None or weights is None):
        raise InputError("pack needs --config and --weights, or a bundle's folder")
    if bundle is not None:
        monai_ext.pack_bundle(**without(flags, "a bundle", config=None))
    else:
        monai_ext.pack(**without(flags, "--config, which is always trusted", **_OF_A_BUNDLE))
    print(f"Wrote the model to {out}.")
    if run_folder_of(out).is_dir():
        print(f"{run_folder_of(out)} holds patient data, such as hashes of IDs: share only {out}.")
    if trained_on is None:
        print("Without --trained-on, it knows neither its training scans nor which scans are unlike them.")


def _by_id(overrides: list[str] | None) -> dict[str, Any] | None:
    """A value is YAML, or else text, as a reference or an expression is."""
    values = {}
    for override in overrides or ():
        path, equals, text = override.partition("=")
        if not (path and equals):
            raise InputError(f"--set should be ID=VALUE, such as inferer#overlap=0.25, not {override!r}")
        try:
            values[path] = text if text.startswith(("$", "@", "%")) else read_value(text)
        except (yaml.YAMLError, ValueError):
            raise InputError(f"--set {path}: {text!r} is not valid YAML") from None
    return values or None
