"""The manual's pages and the README, as code blocks and commands."""

import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from mdit_py_plugins.attrs import attrs_block_plugin

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]


class Block(NamedTuple):
    language: str
    file: str | None  # From its caption.
    code: str
    line: int


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks_of(page):
    tokens = MarkdownIt().use(attrs_block_plugin).parse(read_page(page))
    fences = (token for token in tokens if token.type in ("fence", "code_block"))
    return [Block(one.info, one.attrs.get("caption"), one.content, one.map[0] + 1) for one in fences]


def commands_in(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words for words in lines if words]
