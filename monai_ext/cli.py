"""The ``monai-ext`` program. Each command imports what it needs when it runs, so that ``--help`` is quick."""

import inspect
import io
import os
import shlex
import shutil
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from monai_ext import classification, registry
from monai_ext.errors import InputError
from monai_ext.registry.signatures import package_of, parameters_of

__all__ = ["main"]

_FAILURES_SHOWN = 10

_app = typer.Typer(
    help="Train 3D classifiers on medical scans, and run them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_DATA_HELP = "A table with image, label and perhaps split; a folder for each class; or a MedMNIST .npz."
_Data = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA_HELP)]
_Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder from train or pack.")]
_NewModel = Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")]
_flag = partial(typer.Option, metavar="")  # Otherwise the help shows <bool>, as if a value had to follow.
_Trust = Annotated[bool, _flag("--trust", help="Let the model folder's config import code and write files.")]
_Overwrite = Annotated[bool, _flag("--overwrite", help="Replace what is at --out.")]
_ImageColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of scans, if not image.")]
_LabelColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of labels, if not label.")]
_GroupColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of patients, if not group.")]
_Scans = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder of a table's scans, if not its own.")]
_Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda[:N]", help="auto takes CUDA where there is any.")]
_Precision = Annotated[Literal["fp32", "bf16"], typer.Option(help="bf16 runs in fp32 on hardware that lacks it.")]
_Backend = Annotated[
    Literal["auto", "torch", "openvino"], typer.Option(help="auto takes OpenVINO if it is installed and saves time.")
]
_Tta = Annotated[int, typer.Option(metavar="N", min=1, help="Average the scan and N-1 seeded augmentations of it.")]


@_app.command("demo")
def _demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")], overwrite: _Overwrite = False
) -> None:
    """Train and predict on crops of a brain template, offline."""
    done = classification.demo(out, overwrite=overwrite, progress=True)
    print(f"Accuracy {done.metrics['accuracy']:.3f} on {done.count} crops from the hemisphere it did not train on.")
    print("The template is symmetric, and one brain shows the workflow, not clinical accuracy.")
    print(f"Wrote {out / 'crops'}, {out / 'model'} and {out / 'predictions.csv'}.")
    _say_how_to_watch(out / "model")
    _finish(done.failures)


@_app.command("train")
def _train(
    data: _Data,
    out: _NewModel,
    val: Annotated[Path | None, typer.Option(metavar="DATA", help="Validation data, if not a split of DATA.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML or JSON. What it leaves out is chosen from the data.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Overrides the config's.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="Overrides the config's, or 0.")] = None,
    resume: Annotated[bool, _flag("--resume", help="Continue the run in --out, if there is one.")] = False,
    image_column: _ImageColumn = None,
    label_column: _LabelColumn = None,
    group_column: _GroupColumn = None,
    scans: _Scans = None,
    device: _Device = "auto",
    precision: _Precision = "fp32",
    trust: _Trust = False,
    overwrite: _Overwrite = False,
) -> None:
    """Train a classifier and write a model folder."""
    settings: dict[str, Any] = {"val": val, "config": config, "epochs": epochs, "seed": seed, "resume": resume}
    settings |= {"image_column": image_column, "label_column": label_column, "group_column": group_column}
    settings |= {"scans": scans, "device": device, "precision": precision}
    done = classification.train(data, out, **settings, trust=trust, overwrite=overwrite, progress=True)
    _leave_the_rest_to_rank_0()
    print(f"Kept epoch {done.metrics['epoch']}: {_scores(done)} on {done.metrics['count']} validation scans.")
    print(f"Wrote the model to {out}.")
    _say_how_to_watch(out)
    _finish(done.failures)


@_app.command("pack")
def _pack(
    config: Annotated[Path, typer.Option(metavar="FILE", help="YAML or JSON: classes, network and preprocessing.")],
    weights: Annotated[Path, typer.Option(metavar="CHECKPOINT", help="A file from torch.save, or safetensors.")],
    out: _NewModel,
    key: Annotated[
        str | None, typer.Option(help="Which entry to take, if the checkpoint has several networks.")
    ] = None,
    trained_on: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="Training scans, so that scans unlike them get a warning.")
    ] = None,
    image_column: _ImageColumn = None,
    scans: _Scans = None,
    overwrite: _Overwrite = False,
) -> None:
    """Turn a checkpoint that you have into a model folder."""
    classification.pack(
        config,
        weights,
        out,
        key=key,
        trained_on=trained_on,
        image_column=image_column,
        scans=scans,
        overwrite=overwrite,
    )
    print(f"Wrote the model to {out}.")
    if trained_on is None:
        print("Without --trained-on, it cannot warn of scans that are unlike those it was trained on.")


@_app.command("predict")
def _predict(
    model: _Model,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Scans, folders, tables or a MedMNIST .npz.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV table to write.")],
    explain: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each scan's Grad-CAM map and its picture here.")
    ] = None,
    tta: _Tta = 1,
    image_column: _ImageColumn = None,
    scans: _Scans = None,
    device: _Device = "auto",
    precision: _Precision = "fp32",
    backend: _Backend = "auto",
    trust: _Trust = False,
    overwrite: _Overwrite = False,
) -> None:
    """Classify scans, and write a row for each. The same command resumes a job that did not finish."""
    settings: dict[str, Any] = {"tta": tta, "device": device, "precision": precision, "backend": backend}
    settings |= {"explain": explain, "image_column": image_column, "scans": scans}
    done = classification.predict(model, inputs, out, **settings, trust=trust, overwrite=overwrite, progress=True)
    _leave_the_rest_to_rank_0()
    print(f"Classified {done.count} of {done.count + len(done.failures)} scans. Wrote {out}.")
    if explain:
        print(f"The Grad-CAM maps are in {explain}.")
    _say_how_it_ran(done, out)
    _finish(done.failures)


@_app.command("evaluate")
def _evaluate(
    model: _Model,
    data: _Data,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write report.html, metrics.json and predictions.csv.")
    ],
    tta: _Tta = 1,
    image_column: _ImageColumn = None,
    label_column: _LabelColumn = None,
    group_column: _GroupColumn = None,
    scans: _Scans = None,
    device: _Device = "auto",
    precision: _Precision = "fp32",
    backend: _Backend = "auto",
    trust: _Trust = False,
    overwrite: _Overwrite = False,
) -> None:
    """Score a model on the test split, or on all of data that has no splits."""
    settings: dict[str, Any] = {"tta": tta, "device": device, "precision": precision, "backend": backend}
    settings |= {
        "image_column": image_column,
        "label_column": label_column,
        "group_column": group_column,
        "scans": scans,
    }
    done = classification.evaluate(model, data, out, **settings, trust=trust, overwrite=overwrite, progress=True)
    _leave_the_rest_to_rank_0()
    which = "scans of the test split" if done.metrics["split"] else "scans; the data has no splits"
    print(f"{_scores(done)} on {done.count} {which}.")
    if not done.metrics["split"]:
        print("If the model was trained on any of them, these figures are too high.")
    print(f"Wrote {out / 'report.html'}, {out / 'metrics.json'} and {out / 'predictions.csv'}.")
    _say_how_it_ran(done, out / "predictions.csv")
    _finish(done.failures)


@_app.command("preview")
def _preview(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="It goes under the key image.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The PNG picture to write.")],
    label: Annotated[Path | None, typer.Option(metavar="MASK", help="A mask to outline, under the key label.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A list of transforms or a model's config. Default: RandWarpd.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many samples to draw.")] = 5,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For the random transforms.")] = 0,
) -> None:
    """Draw a scan and augmented samples of it."""
    from monai_ext.preview import preview_pipeline

    preview_pipeline(scan, out, label=label, config=config, count=count, seed=seed)
    print(f"Wrote {out}.")


@_app.command("list")
def _list(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A component, ours or MONAI's.")] = None,
) -> None:
    """List the registered components, or show one's arguments."""
    if name is not None:
        _describe(name)
        return
    width = max(map(len, registry.names()))
    for kind in registry.KINDS:
        print(f"{kind.capitalize()}s")
        for listed in registry.names(kind):
            print(f"  {listed:{width}}  {_entry(listed)}")
    print("A config can also name any of MONAI's transforms, handlers and networks.")


def _entry(name: str) -> str:
    try:
        factory = registry.get(name)
    except InputError as error:  # Two packages claim it.
        return f"Unusable: {error}"
    package = package_of(factory)
    return _summary(factory) + (f" (from {package})" if package != "monai_ext" else "")


def _describe(name: str) -> None:
    factory = registry.get(name)
    print(f"{name}, a {registry.kind_of(name)} from {package_of(factory)}")
    print(f"{_summary(factory)}\n\nArguments")
    for parameter in parameters_of(factory).values():
        default = parameter.default
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            print(f"  {parameter.replace(annotation=parameter.empty)}")
        elif default is parameter.empty:
            print(f"  {parameter.name} (required)")
        else:
            shown = repr(str(default)) if isinstance(default, str) else getattr(default, "__name__", repr(default))
            print(f"  {parameter.name} = {shown}")


def _summary(factory: Any) -> str:
    return " ".join(inspect.cleandoc(factory.__doc__ or "").partition("\n\n")[0].split())


def _scores(done: "classification.Outcome") -> str:
    values = {"AUC": done.metrics["auc"], "accuracy": done.metrics["accuracy"]}
    return ", ".join(f"{name} {'undefined' if value is None else f'{value:.3f}'}" for name, value in values.items())


def _say_how_it_ran(done: "classification.Outcome", table: Path) -> None:
    from monai_ext.classification.job_tables import details_beside

    if details_beside(table).exists():
        print(f"Details of each scan, such as warnings, are in {details_beside(table)}.")
    print(f"Back end: {done.backend}." if done.backend else "No scan was scored in this run.")


def _leave_the_rest_to_rank_0() -> None:
    """Under torchrun one process speaks and sets the status, since torchrun ends all at the first that is not 0."""
    if os.environ.get("RANK", "0") != "0" and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise typer.Exit(0)


def _say_how_to_watch(model: Path) -> None:
    # Beside this Python, for those who run us from an environment that is not on their PATH.
    beside = shutil.which("tensorboard", path=Path(sys.executable).parent)
    program = "tensorboard" if shutil.which("tensorboard") or not beside else beside
    print(f"See the curves and pictures with: {shlex.join([program, '--logdir', str(model / 'logs')])}")


def _finish(failures: Sequence[str]) -> None:
    for failure in failures[:_FAILURES_SHOWN]:
        _complain("failed", failure)
    if len(failures) > _FAILURES_SHOWN:
        _complain("failed", f"{len(failures) - _FAILURES_SHOWN} more scans")
    if failures:
        raise typer.Exit(1)


def _complain(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if not issubclass(category, DeprecationWarning | FutureWarning):
        _complain("warning", message)


def main(args: Sequence[str] | None = None) -> None:
    """Run the program and exit: 0 done, 1 done but some scans failed, 2 wrong usage or input, 3 a fault of ours."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not fail a finished job.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            _app(args, prog_name="monai-ext")
        except InputError as error:
            _complain("error", error)
            sys.exit(2)
        except OSError as error:
            _complain("error", f"{error.filename}: {error.strerror}" if error.filename else error)
            sys.exit(2)
        except Exception:  # Python's own status would be 1, which a script takes for done.
            traceback.print_exc()
            sys.exit(3)
