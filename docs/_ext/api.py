"""``public-api``: a module's public names, from their docstrings. The build fails on one that no page has."""

import inspect
from collections.abc import Iterator
from typing import Any

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

from _ext.generated import Generated, monai_original
from tests.public import is_alias, is_public_member, public_objects


class PublicApi(Generated):
    """For an ``eval-rst`` block, since autodoc writes reStructuredText."""

    required_arguments = 1

    def lines(self) -> Iterator[str]:
        module = self.arguments[0]
        yield f".. py:module:: {module}\n"
        for path, value in sorted(public_objects().items(), key=lambda item: (callable(item[1]), item[0].casefold())):
            parent, _, name = path.rpartition(".")
            if parent != module:
                continue
            if is_alias(path):
                yield f".. py:data:: {name}\n\n   The same as :py:obj:`monai_ext.{name}`.\n"
            elif inspect.isclass(value):
                yield f".. auto{'exception' if issubclass(value, Exception) else 'class'}:: {name}\n"
                yield from _members(value)
            elif callable(value):
                yield f".. autofunction:: {name}\n"
            else:  # Autodoc would show the docstring of the constant's type.
                yield f".. py:data:: {name}\n   :value: {value!r}\n"


def _members(cls: type) -> Iterator[str]:
    """Those that we wrote and described. The rest, and what a drop-in overrides, are MONAI's or torch's to document."""
    overridden = dir(monai_original(cls) or object)
    for name, member in inspect.getmembers(cls):
        function = member.fget if isinstance(member, property) else member
        is_ours = inspect.isroutine(function) and str(getattr(function, "__module__", "")).startswith("monai_ext")
        if is_ours and function.__doc__ and name[0] != "_" and name not in overridden and is_public_member(cls, name):
            yield f"   .. auto{'property' if isinstance(member, property) else 'method'}:: {name}\n"


def _name_the_original(app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    if original := monai_original(value):
        package = ".".join(original.__module__.split(".")[:2])
        after_summary = lines.index("") if "" in lines else len(lines)
        lines[after_summary:after_summary] = ["", f"**Replaces** ``{package}.{original.__name__}``."]


def _import_in_example(app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Begin the example by importing the function or class, which the docstring takes for granted."""
    owner = name.rpartition(".")[0] if what in ("method", "property") else name
    module, _, short = owner.rpartition(".")
    prompts = [place for place, line in enumerate(lines) if line.lstrip().startswith(">>>")]
    if prompts:
        indent = lines[prompts[0]].partition(">>>")[0]
        lines.insert(prompts[0], f"{indent}>>> from {module} import {short}")


class _Default:
    """A default as a reader would type it. MONAI's enumerations print without quotes, and functions as addresses."""

    def __init__(self, value: Any) -> None:
        self.text = repr(str(value)) if isinstance(value, str) else getattr(value, "__name__", repr(value))

    def __repr__(self) -> str:
        return self.text


def _plain_signature(app: Sphinx, what: str, name: str, value: Any, *_: Any) -> tuple[str, str] | None:
    if what not in ("class", "function"):
        return None
    parameters = [
        one.replace(annotation=one.empty, default=one.empty if one.default is one.empty else _Default(one.default))
        for one in inspect.signature(value).parameters.values()
        if not one.name.startswith("_")
    ]
    return str(inspect.Signature(parameters)) if parameters else "", ""


def _check_complete(app: Sphinx, env: BuildEnvironment) -> None:
    for name in public_objects().keys() - env.domains.python_domain.objects.keys():
        logging.getLogger(__name__).warning("the public name %s is on no page of the reference", name)


def setup(app: Sphinx) -> None:
    app.add_directive("public-api", PublicApi)
    app.connect("autodoc-process-docstring", _name_the_original)
    app.connect("autodoc-process-docstring", _import_in_example)
    app.connect("autodoc-process-signature", _plain_signature, priority=900)
    app.connect("env-check-consistency", _check_complete)
