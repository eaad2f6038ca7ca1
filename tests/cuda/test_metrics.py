"""The metrics on a card: the CPU's scores, and the CPU's refusals."""

import re

import monai.metrics
import pytest
import torch

from monai_ext import metrics
from monai_ext.errors import InputError
from tests.cuda.work import Work
from tests.metrics.test_masks import CLASSES, METRICS, built, labels, one_hot

pytestmark = pytest.mark.filterwarnings("ignore:the .* is all 0")
PREDICTED, TRUE = labels((14, 13, 9), 0)
MAPS = {"num_classes": CLASSES}
FORMS = {
    "one-hot": (one_hot(PREDICTED), one_hot(TRUE), {}),
    "label maps": (PREDICTED.float(), TRUE.byte(), MAPS),
    "a map and masks": (PREDICTED, one_hot(TRUE).half(), {}),
    "masks and a map": (one_hot(PREDICTED).bool(), TRUE.to(torch.uint16), {}),
}
FAULTS = {
    "logits": (one_hot(PREDICTED) * 9 - 3, one_hot(TRUE), {}),
    "logits and a map": (one_hot(PREDICTED) * 9 - 3, TRUE, {}),
    "a label beyond the classes": (PREDICTED, TRUE.where(TRUE != 1, 7), MAPS),
    "the same against masks": (one_hot(PREDICTED), TRUE.where(TRUE != 1, 7), {}),
    "a label that wraps in a byte": (PREDICTED.where(PREDICTED != 1, 257), TRUE, MAPS),
    "a negative label": (PREDICTED, TRUE - 1, MAPS),
    "NaN": (PREDICTED.float().where(PREDICTED != 1, torch.nan), TRUE, MAPS),
    "a map with no num_classes": (PREDICTED, TRUE, {}),
    "masks of 255": (one_hot(PREDICTED).byte() * 255, one_hot(TRUE), {}),
}


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "options"), [*METRICS[:4], *{name: {} for name, _ in METRICS[4:]}.items()])
def test_every_form_gives_monais_scores(name, options, form, background):
    predicted, true, more = FORMS[form]
    found = built(metrics, name, options, background, **more)(predicted.cuda(), true.cuda())
    assert found.is_cuda
    expected = built(monai.metrics, name, options, background)(one_hot(PREDICTED), one_hot(TRUE))
    torch.testing.assert_close(found.cpu(), expected, equal_nan=True)


@pytest.mark.parametrize("function", ["compute_dice", "compute_iou"])
def test_a_lone_mask_and_many_classes(function):
    for predicted, true, more in [
        ((PREDICTED == 1).float(), TRUE == 1, {}),
        (PREDICTED == 1, torch.cat([TRUE != 1, TRUE == 1], dim=1), {}),
        (PREDICTED * 85, TRUE * 85, {"num_classes": 256}),
        (PREDICTED * 84, TRUE * 84, {"num_classes": 255}),
    ]:
        score = getattr(metrics, function)
        found = score(predicted.cuda(), true.cuda(), **more).cpu()
        torch.testing.assert_close(found, score(predicted, true, **more), equal_nan=True)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ["DiceMetric", "MeanIoU", "HausdorffDistanceMetric"])
def test_what_the_cpu_refuses_is_refused_in_the_same_words(name, fault):
    predicted, true, more = FAULTS[fault]
    with pytest.raises(InputError) as on_cpu:
        built(metrics, name, {}, True, **more)(predicted, true)
    with pytest.raises(InputError, match=re.escape(str(on_cpu.value))):
        built(metrics, name, {}, True, **more)(predicted.cuda(), true.cuda())


def test_a_perfect_softmax_gets_no_dice():
    with pytest.raises(InputError, match="apply AsDiscrete first"):
        metrics.DiceMetric()((one_hot(TRUE) * 9).softmax(1).cuda(), one_hot(TRUE).cuda())


def test_soft_overlaps_stay_monais():
    predicted, true = one_hot(PREDICTED).cuda(), one_hot(TRUE).cuda()
    lone = true[:, 1:2].clone()
    lone[..., ::3] *= 0.6
    for function, *pair in [
        ("compute_dice", predicted, true * 0.9),
        ("compute_dice", predicted[:, 1:2], lone),
        ("compute_iou", predicted * 0.8, true),
    ]:
        found, expected = (getattr(library, function)(*pair).cpu() for library in (metrics, monai.metrics))
        torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.parametrize("form", ["one-hot", "label maps"])
def test_dice_leaves_the_voxels_on_the_card_and_does_no_more_work_than_monais(form):
    predicted, true, more = FORMS[form]
    pair, works = (predicted.cuda(), true.cuda()), []
    for library in (metrics, monai.metrics):
        with Work(large=200) as work:
            library.compute_dice(*pair, **more)
        works.append(work)
    assert works[0].copied == 0
    assert works[0].operations <= works[1].operations, works
