"""The commands put together, and what becomes of a warning or an error in any of them."""

import io
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import typer

from monai_ext.cli.output import complain
from monai_ext.errors import InputError, one_line

app = typer.Typer(
    help="Classify and segment 3D medical scans.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in ("demo", "index", "train", "pack", "predict", "evaluate", "view", "preview", "list"):
    app.command(_name)(import_module(f"monai_ext.cli.{_name}").command)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if not issubclass(category, DeprecationWarning | FutureWarning):
        complain("warning", message)


def main(args: Sequence[str] | None = None) -> None:
    """Run the program and exit: 0 done, 1 done but some scans failed, 2 wrong usage or input, 3 a fault of ours."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not fail a finished job.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(args, prog_name="monai-ext")
        except InputError as error:
            complain("error", error)
            sys.exit(2)
        except OSError as error:
            complain("error", f"{error.filename}: {error.strerror}" if error.filename else error)
            sys.exit(2)
        except MemoryError as error:
            complain("error", f"there is not enough memory: {one_line(error)}")
            sys.exit(2)
        except Exception:  # Python's own status would be 1, which a script takes for done.
            traceback.print_exc()
            sys.exit(3)
