"""Each of our transforms on a card, against MONAI's on the same card: the same result, for no more work."""

import math

import monai.transforms
import numpy as np
import pytest
import torch

import monai_ext.transforms
from tests.cuda.comparing import assert_no_more_work, assert_same, measured, on_card
from tests.cuda.work import Work
from tests.transforms.cases import CALLS, KEYS, SHAPES, each, full_sample, ours, quiet, seeded, theirs, value_calls
from tests.transforms.test_any_input import INTENSITY, MOVES, VALUES, result_of

pytestmark = quiet
VALUE_CALLS = [pytest.param(3, name, given, id=f"{name}-{n}") for n, (name, given) in enumerate(value_calls(3))]


@pytest.mark.parametrize(("rank", "name", "arguments"), CALLS)
def test_a_spatial_step_gives_monais_result_for_no_more_work(rank, name, arguments):
    sample, large = on_card(full_sample(rank)), math.prod(SHAPES[rank]) // 8
    results, work = measured(ours(name, arguments), sample, large)
    assert all(result[key].is_cuda for result in results for key in KEYS)
    if name in ("Affined", "Spacingd") and arguments["mode"][0] == 3:  # On a card, MONAI's splines need CuPy.
        return assert_same(results, [theirs(name, arguments)(full_sample(rank))])
    expected, monais = measured(theirs(name, arguments), sample, large)
    assert_same(results, expected)
    assert_no_more_work(work, monais)


@pytest.mark.parametrize(("rank", "name", "arguments"), CALLS)
def test_an_inverse_gives_monais_result_for_no_more_work(rank, name, arguments):
    mine, reference, large = ours(name, arguments), theirs(name, arguments), math.prod(SHAPES[rank]) // 8
    result = each(mine(on_card(full_sample(rank))))[0]
    with Work(large) as work:
        back = mine.inverse(result)
    assert all(back[key].is_cuda for key in KEYS)
    if not hasattr(reference, "inverse") or (name in ("Affined", "Spacingd") and arguments["mode"][0] == 3):
        on_cpu = ours(name, arguments)
        return assert_same([back], [on_cpu.inverse(each(on_cpu(full_sample(rank)))[0])])
    result = reference(on_card(full_sample(rank)))
    with Work(large) as monais:
        expected = reference.inverse(result)
    assert_same([back], [expected])
    assert_no_more_work(work, monais)


@pytest.mark.parametrize(("rank", "name", "arguments"), VALUE_CALLS)
def test_a_step_on_values_gives_monais_result_for_no_more_work(rank, name, arguments):
    if "prob" in arguments and "dtype" in arguments:  # Ours converts on a skipped call too.
        arguments = arguments | {"prob": 1}

    def run(library):
        sample = on_card(full_sample(rank)) | {"factor": 0.5}
        sample["image"][:, :4] = 0
        return measured(getattr(library, name)("image", **arguments), sample, math.prod(SHAPES[rank]) // 8)

    (results, work), (expected, monais) = run(monai_ext.transforms), run(monai.transforms)
    assert_same(results, expected, ["image"])
    assert [str(r["image"].device) for r in results] == [str(r["image"].device) for r in expected]
    assert_no_more_work(work, monais)


@pytest.mark.parametrize("name", [name for name in INTENSITY if name.endswith("d")])
def test_intensity_steps_under_autocast(name):
    image = torch.tensor(VALUES, dtype=torch.float32)
    with torch.autocast("cuda"):
        result = result_of(monai_ext.transforms, name, None, image.to("cuda"))
    assert result.device.type == "cuda"
    np.testing.assert_allclose(result.cpu(), result_of(monai_ext.transforms, name, None, image), atol=0.05)


@pytest.mark.parametrize("move", MOVES)
def test_uint16(move):
    image = torch.tensor(VALUES * 200).to(torch.uint16)
    result, expected = (seeded(move())(dict.fromkeys(KEYS, each)) for each in (image.to("cuda"), image))
    np.testing.assert_allclose(result["image"].cpu(), expected["image"], atol=1)
