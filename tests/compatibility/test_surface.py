"""A program written against a release keeps working."""

import json

import pytest

from tests.compatibility.surface import PINNED, arguments, breaks, surface
from tests.versions import unless_older_monai


@unless_older_monai("has other arguments, which ours inherit")
def test_nothing_that_was_released_has_changed():
    assert list(breaks(json.loads(PINNED.read_text()), surface())) == []


@unless_older_monai("has other arguments, which ours inherit")
def test_all_that_is_public_is_pinned():
    assert surface() == json.loads(PINNED.read_text()), "run python -m tests.compatibility.surface"


@pytest.mark.parametrize(
    ("later", "complaint"),
    [
        (lambda a, b=1, *, c=2: 0, None),
        (lambda a=0, b=1, d=3, *, e=4, c=2: 0, None),
        (lambda a, b=1, c=2, **more: 0, None),
        (lambda a, d=3, b=1, *, c=2: 0, "have moved"),
        (lambda a, *, b=1, c=2: 0, "have moved"),
        (lambda a, b=2, *, c=2: 0, "b=1 is gone or has another default"),
        (lambda a, b=1: 0, "c=2 is gone"),
        (lambda a, b=1, *, c=2, d: 0, "d is now required"),
    ],
)
def test_what_counts_as_a_break(later, complaint):
    found = list(breaks({"f": arguments(lambda a, b=1, *, c=2: 0)}, {"f": arguments(later)}))
    assert [complaint in line for line in found] == ([True] if complaint else [])
