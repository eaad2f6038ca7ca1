"""What the reports' templates are rendered with."""

import base64
import hashlib
import re
from pathlib import Path

import jinja2
from markupsafe import Markup

from monai_ext.visualize.render.palette import PALETTE
from monai_ext.wording import counted

# After a separator that is no decimal point, or within a word that no column could hold.
_BREAK = re.compile(r"[/\\_]+|\.(?=\D)|[^\s/\\_]{20}(?=[^\s/\\_]{8})")


def environment() -> jinja2.Environment:
    """A template's name is its path in this package. A page's policy lets only the script of this hash run."""
    loader = jinja2.PackageLoader("monai_ext", ".")
    found = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    found.filters |= {"breakable": _breakable, "counted": counted, "millilitres": _millilitres}
    found.filters["png"] = lambda content: f"data:image/png;base64,{base64.b64encode(content).decode()}"
    script = Path(__file__).with_name("sorting.js").read_text(encoding="utf-8")
    found.globals |= {
        "colors": [(51, 51, 51), *PALETTE[1:].tolist()],
        "script": Markup(script),
        "script_hash": Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    }
    return found


def _breakable(name: object) -> Markup:
    """Let a line break between the parts of a name or path. What is copied or searched for stays the same."""
    text = str(name)
    ends = [0, *(found.end() for found in _BREAK.finditer(text))]
    return Markup("<wbr>").join(text[start:end] for start, end in zip(ends, [*ends[1:], None], strict=True))


def _millilitres(volume: float) -> str:
    return f"{volume:,.0f}\N{NO-BREAK SPACE}ml" if volume >= 10 else f"{volume:.2g}\N{NO-BREAK SPACE}ml"
