"""Numbers, yes-or-no answers and gaps, as people type them into a table."""

import math
import re
from collections.abc import Sequence
from unicodedata import normalize

_MISSING = re.compile(r"nan|#?n[/.]?a\.?|<na>|null|[?.]|#.+[!?]|")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}([ '\u2019]\d{3})+([.,]\d*)?")
_ONE_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # It may be a decimal mark, or separate thousands.
_WITH_POINT = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_WITH_COMMA = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+(,\d*)?|\d*,\d+(e[-+]?\d+)?)")
_ANSWERS = dict.fromkeys(("yes", "y", "true", "t", "positive", "pos", "present"), True)
_ANSWERS |= dict.fromkeys(("no", "n", "false", "f", "negative", "neg", "absent"), False)
_IN_DOUBT = " beside decimal commas"  # It marks a cell such as 1.234, which would otherwise read as a number.
_LARGEST = 1e15  # Its square still fits the float32 that a network computes in.


def folded(cell: str) -> str:
    """Equal for two cells that differ only in case, spacing or the encoding of a letter."""
    return " ".join(normalize("NFKC", cell).casefold().split())


def category_key(cell: str) -> str:
    """``P07`` and ``p07`` are one, as are ``007``, ``7`` and ``7.0``, which spreadsheets make of it."""
    key = folded(cell)
    return str(int(whole[1])) if (whole := re.fullmatch(r"(\d+)(\.0*)?", key)) else key


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(folded(cell)))


def is_numeral(cell: str) -> bool:
    """Whether it is a number with either decimal mark."""
    return any(pattern.fullmatch(_plain(cell)) for pattern in (_NUMBER, _WITH_POINT, _WITH_COMMA))


def with_decimal_points(column: Sequence[str]) -> list[str]:
    """Rewrite a column's numbers with a decimal point and no separator of thousands.

    A cell such as ``1,234`` is read as the others show. If they do not, it gets a form that `number_in` refuses.
    """
    plain = list(map(_plain, column))
    clear = [cell for cell in plain if not _ONE_MARK.fullmatch(cell)]
    has_commas, groups_by_comma = (any(map(pattern.fullmatch, clear)) for pattern in (_WITH_COMMA, _WITH_POINT))
    has_points = groups_by_comma or any("." in cell and _NUMBER.fullmatch(cell) for cell in clear)
    groups_by_point = any("." in cell and _WITH_COMMA.fullmatch(cell) for cell in clear)

    def rewritten(cell: str, given: str) -> str:
        if not is_numeral(cell):
            return given
        if not _ONE_MARK.fullmatch(cell):
            has_comma = bool(_WITH_COMMA.fullmatch(cell))
        elif "," in cell and (has_commas == has_points or not (has_commas or groups_by_comma)):
            return cell
        elif "." in cell and has_commas and (has_points or not groups_by_point):
            return cell + _IN_DOUBT
        else:
            has_comma = has_commas
        return cell.replace(".", "").replace(",", ".") if has_comma else cell.replace(",", "")

    return [rewritten(cell, given) for cell, given in zip(plain, column, strict=True)]


def number_in(cell: str) -> float:
    """For a cell that `with_decimal_points` has seen. The message of its ``ValueError`` follows the column's name."""
    if _NUMBER.fullmatch(plain := _plain(cell)):
        if not math.fabs(float(plain)) < _LARGEST:
            raise ValueError(f"{cell!r} is past the limit of {_LARGEST:g}")
        return float(plain)
    if _ONE_MARK.fullmatch(doubtful := plain.removesuffix(_IN_DOUBT)):
        small, large = doubtful.replace(",", "."), re.sub("[.,]", "", doubtful)
        raise ValueError(f"{doubtful!r} could be {small} or {large}; write the column with decimal points alone")
    raise ValueError(f"{cell!r} is not a number")


def answer_in(cell: str) -> bool | None:
    """None if it is not known. The message of its ``ValueError`` follows the column's name."""
    if is_missing(cell):
        return None
    if _NUMBER.fullmatch(text := folded(cell)) and float(text) in (0, 1):
        return bool(float(text))
    if text not in _ANSWERS:
        raise ValueError(f"{cell!r} is neither yes nor no; write 1 or 0, or leave the cell empty if it is not known")
    return _ANSWERS[text]


def _plain(cell: str) -> str:
    text = folded(cell).replace("\u2212", "-")
    return re.sub(r"[ '\u2019]", "", text) if _SPACED.fullmatch(text) else text
