"""``catalogue``: a table of the registered components of each kind."""

import inspect
from collections.abc import Iterator

from sphinx.application import Sphinx

from _ext.generated import Generated, monai_original
from monai_ext import registry
from monai_ext.registry.components import EVERY_KIND
from tests.public import public_objects


def own_names(kind: str) -> list[str]:
    """List the registered names, less those that another installed package adds."""
    return [name for name in registry.names(kind) if registry.get(name).__module__.startswith("monai_ext.")]


class Catalogue(Generated):
    def lines(self) -> Iterator[str]:
        paths = {path.rpartition(".")[2]: path for path in public_objects()}
        for kind in EVERY_KIND:
            yield f"## {kind.capitalize()}s\n\n{{.catalogue}}\n| Name | Is | What it does |\n|---|---|---|"
            for name in own_names(kind):
                component = registry.get(name)
                summary = " ".join(inspect.cleandoc(component.__doc__ or "").partition("\n\n")[0].split())
                origin = "drop\N{NON-BREAKING HYPHEN}in" if monai_original(component) else "**new**"
                title = f"`{name}`" if kind == "task" else f"{{py:obj}}`~{paths[name]}`"  # A task has no public class.
                yield f"| {title} | {origin} | {summary} |"
            yield ""


def setup(app: Sphinx) -> None:
    app.add_directive("catalogue", Catalogue)
