"""The ``monai-ext`` program. Each command imports what it needs when it runs, so that ``--help`` is quick."""

import inspect
import io
import shlex
import shutil
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from monai_ext import classification, registry
from monai_ext.errors import InputError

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
_Trust = Annotated[bool, typer.Option("--trust", help="Let the model folder's config import code and write files.")]
_Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]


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
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out, if there is one.")] = False,
    trust: _Trust = False,
    overwrite: _Overwrite = False,
) -> None:
    """Train a classifier and write a model folder."""
    settings: dict[str, Any] = {"val": val, "config": config, "epochs": epochs, "seed": seed, "resume": resume}
    done = classification.train(data, out, **settings, trust=trust, overwrite=overwrite, progress=True)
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
    overwrite: _Overwrite = False,
) -> None:
    """Turn a checkpoint that you have into a model folder."""
    print(f"Wrote the model to {classification.pack(config, weights, out, key=key, overwrite=overwrite)}.")


@_app.command("predict")
def _predict(
    model: _Model,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Scans, folders, tables or a MedMNIST .npz.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV table to write.")],
    trust: _Trust = False,
    overwrite: _Overwrite = False,
) -> None:
    """Classify scans, and write a row for each."""
    done = classification.predict(model, inputs, out, trust=trust, overwrite=overwrite, progress=True)
    print(f"Classified {done.count} of {done.count + len(done.failures)} scans. Wrote {out}.")
    _finish(done.failures)


@_app.command("evaluate")
def _evaluate(
    model: _Model,
    data: _Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write metrics.json and predictions.csv.")],
    trust: _Trust = False,
    overwrite: _Overwrite = False,
) -> None:
    """Score a model on the test split, or on all of data that has no splits."""
    done = classification.evaluate(model, data, out, trust=trust, overwrite=overwrite, progress=True)
    scans = "scans of the test split" if done.metrics["split"] else "scans; the data has no splits"
    print(f"{_scores(done)} on {done.count} {scans}.")
    print(f"Wrote {out / 'metrics.json'} and {out / 'predictions.csv'}.")
    _finish(done.failures)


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
            print(f"  {listed:{width}}  {_summary(registry.get(listed))}")
    print("A config can also name any of MONAI's transforms, handlers and networks.")


def _describe(name: str) -> None:
    factory = registry.get(name)
    print(f"{name}, a {registry.kind_of(name)} from {factory.__module__.partition('.')[0]}")
    print(f"{_summary(factory)}\n\nArguments")
    for parameter in inspect.signature(factory).parameters.values():
        default = parameter.default
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            print(f"  {parameter.replace(annotation=parameter.empty)}")
        elif default is parameter.empty:
            print(f"  {parameter.name} (required)")
        else:
            shown = repr(str(default)) if isinstance(default, str) else getattr(default, "__name__", repr(default))
            print(f"  {parameter.name} = {shown}")


def _summary(factory: Any) -> str:
    return " ".join((inspect.getdoc(factory) or "").partition("\n\n")[0].split())


def _scores(done: "classification.Outcome") -> str:
    values = {"AUC": done.metrics["auc"], "accuracy": done.metrics["accuracy"]}
    return ", ".join(f"{name} {'undefined' if value is None else f'{value:.3f}'}" for name, value in values.items())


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
