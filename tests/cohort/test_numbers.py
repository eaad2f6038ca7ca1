import numpy as np
import pytest

from monai_ext.cohort.numbers import answer_in, is_missing, number_in, with_decimal_points


def read(cells):
    return [number_in(cell) for cell in with_decimal_points(cells)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "1,234.5", "1.500"], [1234, 1234.5, 1.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "1.234,5", "1,500"], [1234, 1234.5, 1.5]),
        (["12,5", "13.5", "7"], [12.5, 13.5, 7]),
        (
            ["1 234,5", "1\u00a0234", "1'234.5", "\u22123", "+4", "1,5E-03", ".5", "\uff11"],
            [1234.5, 1234, 1234.5, -3, 4, 0.0015, 0.5, 1],
        ),
    ],
)
def test_a_column_says_what_its_commas_mean(cells, expected):
    assert read(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [["1,234"], ["1,234", "987"], ["1,234", "3.5"], ["1.234", "12,5"], ["1,234", "1,234.5", "2,5"], ["1,234", "1.234"]],
)
def test_a_cell_that_could_be_two_numbers_is_refused(cells):
    with pytest.raises(ValueError, match=f"'{cells[0]}' could be 1.234 or 1234"):
        read(cells)


@pytest.mark.parametrize("cell", ["12 kg", "<5", "50%", "1-2", "inf", "nan", "1_000", "1e999", "3,4,5", "1.2.2020"])
def test_text_is_no_number(cell):
    with pytest.raises(ValueError, match=r"is not a number|past the limit"):
        read([cell, "1.5"])


@pytest.mark.parametrize("seed", range(40))
def test_a_column_in_any_locale_is_read_rightly(seed):
    random = np.random.default_rng(seed)
    values = [
        round(random.normal() * 10 ** random.integers(7), random.integers(5)) for _ in range(random.integers(2, 9))
    ]
    for group, point in ("", "."), ("", ","), (",", "."), (".", ","), (" ", ","):
        cells = [f"{value:,}".translate({ord(","): group, ord("."): point}) for value in [*values, 0.5]]
        assert read(cells)[:-1] == values


def test_answers_and_gaps():
    assert (
        list(map(answer_in, ["Yes", "1.0", "TRUE", " n", "0", "", "N/A", "?"])) == [True] * 3 + [False] * 2 + [None] * 3
    )
    assert not any(map(is_missing, ["none", "0", "-", "nan2"]))
