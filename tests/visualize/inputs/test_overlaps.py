"""Masks that overlap, against the channels that they were given as."""

import numpy as np
import pytest

from monai_ext.handlers._cases.dice import mean_dice
from monai_ext.visualize import Overlay
from monai_ext.visualize.inputs.overlaps import MOST_OVERLAPS, label_maps
from monai_ext.visualize.overlay import classes_in
from monai_ext.visualize.record.case import volume_record
from monai_ext.visualize.render.paint import error_masks
from tests.viewer.records import decode

SHAPE = (9, 8, 7)


@pytest.mark.parametrize("seed", range(6))
def test_every_channel_comes_back_from_a_record_and_each_error_has_its_kind(seed):
    random = np.random.default_rng(seed)
    truth, predicted = random.random((2, random.integers(2, 9), *SHAPE)) < 0.3
    given = [np.concatenate([~each.any(axis=0)[None], each]) if seed % 2 else each for each in (truth, predicted)]
    given[1] = [given[1], given[1] * 0.8 + 0.1, given[1] * 9.0 - 5][seed % 3]
    overlay = Overlay(np.zeros(SHAPE), *given, background=bool(seed % 2))
    _, layers = decode(volume_record(overlay, 100_000))
    for role, masks in (("label", truth), ("prediction", predicted)):
        np.testing.assert_array_equal(list(layers[role]["masks"].values()), masks)

    maps, overlaps = label_maps(*given, bool(seed % 2))
    lacks, adds = (truth > predicted).any(axis=0), (predicted > truth).any(axis=0)
    np.testing.assert_array_equal(
        list(error_masks(*maps, overlaps).values()), [lacks > adds, adds > lacks, lacks & adds]
    )
    dices = 2 * (truth & predicted).sum(axis=(1, 2, 3)) / (truth.sum(axis=(1, 2, 3)) + predicted.sum(axis=(1, 2, 3)))
    assert mean_dice(*given, bool(seed % 2)) == pytest.approx(dices.mean())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a", "b"], ["a", "b"]),
        (["nothing", "a", "b"], ["a", "b"]),
        (["Background", "a"], ["a", "class 2"]),
        ({1: "a", 2: "b"}, ["a", "b"]),
    ],
)
def test_names_may_start_with_the_background_or_not(names, expected):
    masks = np.zeros((2, *SHAPE))
    masks[0, :2], masks[1, :1] = 1, 1
    assert list(classes_in(Overlay(masks[0], masks, class_names=names)).values()) == expected
    assert classes_in(Overlay(masks[0], masks[0], class_names=["a"])) == {1: "a"}


def test_noise_in_many_channels_keeps_the_label_exact_and_says_what_it_left_out():
    truth = np.zeros((20, 24, 24, 24), bool)
    truth[0, :8], truth[1, :4] = True, True
    noise = np.random.default_rng(0).normal(size=truth.shape)
    header, layers = decode(volume_record(Overlay(noise[0], truth, noise, background=False), 100_000))
    np.testing.assert_array_equal(list(layers["label"]["masks"].values()), truth)
    assert (header["notes"], len(header["overlaps"]) <= MOST_OVERLAPS) == (["Some overlaps left out"], True)
