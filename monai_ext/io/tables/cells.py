"""Text in a CSV cell, written so that a spreadsheet shows it and does not run it."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e-\d+)?")


def as_text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula.

    Text that already has apostrophes before such a start gains one more, so two names never share a cell value.
    Plain numbers such as ``-1`` stay as they are.
    """
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_text_cell(cell: str) -> str:
    """Undo `as_text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
