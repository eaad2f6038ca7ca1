"""``monai-ext list``"""

import inspect
from typing import Annotated, Any

import typer

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.registry.components import EVERY_KIND
from monai_ext.registry.signatures import package_of, parameters_of


def command(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A component, ours or MONAI's.")] = None,
) -> None:
    """List the registered components, or show one's arguments."""
    if name is not None:
        _describe(name)
        return
    width = max(map(len, registry.names()))
    for kind in EVERY_KIND:
        print(f"{kind.capitalize()}s")
        for listed in registry.names(kind):
            print(f"  {listed:{width}}  {_line(listed)}")
    print("A config can also name any of MONAI's transforms, handlers, networks and inferers.")


def _line(name: str) -> str:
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
