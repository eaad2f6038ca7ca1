"""The manual's pages and the README, as code blocks and commands."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]
DEMO = "docs/start/demo.md"  # It is slow, and the release check runs it.
GUIDES = [page for page in PAGES if page.startswith(("docs/start/", "docs/how-to/")) and page != DEMO]


class Block(NamedTuple):
    language: str
    file: str | None  # From its caption.
    code: str
    line: int


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def setup_of(page):
    """The files of docs/_setup that the page shows, in order."""
    return [((ROOT / page).parent / path).resolve() for path in re.findall(r"{literalinclude} (\S+)", read_page(page))]


def blocks_of(page):
    return [_block(token) for token in MarkdownIt().parse(read_page(page)) if token.type in ("fence", "code_block")]


def _block(token):
    caption = re.match(r":caption: (.+)\n\n", token.content)
    code = token.content[caption.end() :] if caption else token.content
    return Block(token.info.removeprefix("{code-block} "), caption and caption[1], code, token.map[0] + 1)


def commands_in(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words for words in lines if words]
