"""What the directives share: Markdown that is made at build time, and a place for its pictures."""

import inspect
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.util.docutils import SphinxDirective


class Generated(SphinxDirective):
    """A directive that stands for the lines that `lines` yields, in the markup of its page."""

    def lines(self) -> Iterator[str]:
        raise NotImplementedError

    def run(self) -> list[nodes.Node]:
        self.env.note_reread()  # The page depends on the product's code, which Sphinx does not watch.
        return self.parse_text_to_nodes("\n".join(self.lines()), allow_section_headings=True)

    def picture_file(self, name: str) -> Path:
        folder = Path(self.env.doctreedir, "pictures")
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def image(self, file: Path, alt: str, *, css_class: str = "generated") -> str:
        """Return the Markdown that shows a `picture_file`."""
        return f"```{{image}} /{os.path.relpath(file, self.env.srcdir)}\n:alt: {alt}\n:class: {css_class}\n```\n"


def monai_original(component: Any) -> type | None:
    """Return MONAI's class of the same name, if the component is a drop-in for one."""
    bases = inspect.getmro(component)[1:] if inspect.isclass(component) else ()
    return next((base for base in bases if base.__name__ == component.__name__), None)
