"""``command-line``: every command with its arguments, from the program itself."""

import re
from collections.abc import Iterator
from typing import Any, get_args

import typer
from sphinx.application import Sphinx

from _ext.generated import Generated
from monai_ext.cli.program import app


class CommandLine(Generated):
    def lines(self) -> Iterator[str]:
        program: Any = typer.main.get_command(app)
        for name, command in program.commands.items():
            needed = [_spelling(one) for one in command.params if one.required or _is_argument(one)]
            usage = " ".join(["monai-ext", name, *needed, *["[OPTIONS]"] * (len(needed) < len(command.params))])
            yield f"## {name}\n\n{command.help}\n\n```text\n{usage}\n```\n"
            yield "{.flags}\n| Argument | Meaning |\n|---|---|"
            for one in command.params:
                shows_default = one.default is not None and one.default is not False
                default = f" Default: `{one.default}`." if shows_default else ""
                meaning = re.sub(r"--[\w-]+", r"`\g<0>`", one.help) + default
                yield f"| `{_cell(_spelling(one))}` | {_cell(meaning)} |"
            yield ""


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _spelling(parameter: Any) -> str:
    if _is_argument(parameter):
        return parameter.metavar
    if parameter.is_flag:
        return parameter.opts[0]
    choices = [choice for choice in get_args(parameter.type_descriptor.annotation) if isinstance(choice, str)]
    return f"{parameter.opts[0]} {parameter.metavar or '|'.join(choices) or parameter.name.upper()}"


def _cell(text: str) -> str:
    return text.replace("|", r"\|")


def setup(app: Sphinx) -> None:
    app.add_directive("command-line", CommandLine)
