"""``monai-ext pack``"""

from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

import monai_ext
from monai_ext.cli.options import GroupColumn, ImageColumn, NewModel, Overwrite, Scans, SplitColumn, flag, without
from monai_ext.cli.run_folder import run_folder_of
from monai_ext.errors import InputError

_OF_A_BUNDLE = {"bundle": None, "config_file": None, "overrides": None, "trust": False}
_OF_NNUNET = {"fold": None, "trainer": None}


def command(
    out: NewModel,
    bundle: Annotated[
        Path | None,
        typer.Argument(metavar="[FOLDER]", help="A MONAI bundle or an nnU-Net results folder, in place of --config."),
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
    fold: Annotated[
        list[str] | None, typer.Option(metavar="N|all", help="Of nnU-Net's folds, take only this. Repeat for more.")
    ] = None,
    trainer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The nnU-Net trainer whose network a custom one keeps.")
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
    """Turn a checkpoint, a bundle or an nnU-Net folder into a model folder."""
    flags = dict(locals()) | {"config_file": config_file or None, "overrides": _by_id(overrides)}
    if bundle is None and (config is None or weights is None):
        raise InputError("pack needs --config and --weights, or the folder of a bundle or of nnU-Net")
    if bundle is None:
        monai_ext.pack(**without(flags, "--config, which is always trusted", **_OF_A_BUNDLE, **_OF_NNUNET))
    elif _is_nnunets(bundle):
        others = _OF_A_BUNDLE | {"bundle": bundle, "config": None, "key": None}
        monai_ext.pack_nnunet(bundle, **without(flags, "nnU-Net's folder", **others))
    else:
        monai_ext.pack_bundle(**without(flags, "a bundle", config=None, **_OF_NNUNET))
    print(f"Wrote the model to {out}.")
    _say_cost(out)
    if run_folder_of(out).is_dir():
        print(f"{run_folder_of(out)} holds patient data, such as hashes of IDs: share only {out}.")
    if trained_on is None:
        print("Without --trained-on, it knows neither its training scans nor which scans are unlike them.")


def _by_id(overrides: list[str] | None) -> dict[str, Any] | None:
    """A value is YAML, or else text, as a reference or an expression is."""
    from monai_ext.io.documents import read_value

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


def _is_nnunets(folder: Path) -> bool:
    signs = ("plans.json", "plans.pkl", "*/plans.json", "fold_*", "checkpoint_*.pth")
    return not (folder / "configs").is_dir() and any(path for sign in signs for path in folder.glob(sign))


def _say_cost(model: Path) -> None:
    from monai_ext.models.folder import stored_config
    from monai_ext.segmentation.inference.cost import cost_of

    config = stored_config(model)
    if config.task == "segmentation" and (config.members or 1) * (config.tta or 1) > 1:
        print(cost_of(config.members or 1, config.tta or 1))
