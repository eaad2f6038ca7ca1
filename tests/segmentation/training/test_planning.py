import nibabel
import numpy as np
import pytest
import torch

from monai_ext import registry
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.samples import Sample
from monai_ext.models.config import read_config
from monai_ext.models.hardware import PLAIN_CPU
from monai_ext.segmentation.task import Segmentation
from monai_ext.segmentation.training import network
from monai_ext.segmentation.training.capacity import Capacity
from monai_ext.segmentation.training.mask_training import MaskTraining
from monai_ext.segmentation.training.mirroring import mirrored_axes
from monai_ext.segmentation.training.preprocessing import planned_preprocessing
from monai_ext.segmentation.training.targets import MaskTarget
from monai_ext.segmentation.training.validation import MaskValidation
from tests.segmentation.training.phantoms import write_folder

TWO = LabelSet(("background", "1", "2"), (0, 1, 2))


def targets(places, affine=None):
    """``places`` gives the corner of each class's cube in a scan, or None, from a random generator."""
    random, found = np.random.default_rng(0), []
    for _ in range(20):
        labels = np.zeros((24, 24, 24), np.uint8)
        for value, corner in enumerate(places(random), start=1):
            if corner is not None:
                labels[tuple(slice(start, start + 4) for start in corner)] = value
        found.append(MaskTarget.of(labels, np.eye(4) if affine is None else affine, TWO))
    return found


def anywhere(random):
    return random.integers(0, 20, (2, 3))


@pytest.mark.parametrize(
    ("places", "axes"),
    [
        (anywhere, [0, 1, 2]),
        (lambda random: [(2, 10, 10), (18, 10, 10)], [1, 2]),  # Two kidneys.
        (lambda random: (corner := random.integers(0, 15, 3), corner + np.array([0, 4, 0])), [0, 2]),  # Head and tail.
        (lambda random: [(2, *random.integers(0, 20, 2)), random.integers(0, 20, 3)], [1, 2]),  # One kidney.
        (lambda random: [None, (10, 10, 10)][:: random.choice([1, -1])], [1, 2]),  # Crops of one hip each.
    ],
)
def test_an_axis_is_mirrored_only_if_no_class_keeps_to_a_side(places, axes):
    assert mirrored_axes(TWO.names, targets(places)) == axes


def test_sides_are_the_patients_and_not_the_arrays():
    assert mirrored_axes(TWO.names, targets(lambda _: [(10, 10, 2), (10, 10, 18)], np.eye(4)[[2, 0, 1, 3]])) == [1, 2]


def test_a_name_can_tell_a_side():
    found = targets(anywhere)
    for name in ("Left lung", "kidney_right", "Parotid_L", "r hip", "FemurR", "Lt eye"):
        assert mirrored_axes(["background", name, "liver"], found) == [1, 2], name
    assert mirrored_axes(["background", "Liver", "TUMOUR"], found) == [0, 1, 2]


@pytest.mark.parametrize(
    ("side", "work", "coarsens"), [(60, 1e12, True), (6, 1e12, False), (6, 1, True), (1, 1, False)]
)
def test_thick_slices_stay_thick_and_a_fine_class_is_coarsened_only_for_want_of_time(tmp_path, side, work, coarsens):
    mask, affine = np.zeros((20, 120, 120), np.uint8), np.diag([4.0, 1, 1, 1])[[1, 2, 0, 3]]
    mask[2:18, 30 : 30 + side, 30 : 30 + side] = 1
    nibabel.Nifti1Image(mask, affine).to_filename(path := tmp_path / "a.nii")
    x, y, z = planned_preprocessing([Sample("a", path, masks=(path,))], TWO, 32**3, work)[1]["pixdim"]
    assert (x, z) == (y, 4)
    assert 1.6 < x < 2 if coarsens else x == 1


@pytest.mark.parametrize("seed", range(30))
def test_any_plan_keeps_to_its_budget_and_its_network_takes_its_patch(seed):
    random = np.random.default_rng(seed)
    spacing, shape = random.permutation([1, 1, random.choice([1, 2.5, 5, 12])]), 2 ** random.uniform(1, 9, 3)
    flat = network.slice_axis(spacing, shape)
    patch = network.planned_patch(spacing, shape, 40_000, flat, is_ours=True)
    config = network.planned_network(spacing, patch, 2, 5, 16)
    size = [length for axis, length in enumerate(patch) if axis != flat]

    assert np.prod(patch) < 1.5 * 40_000
    assert (config["spatial_dims"] == 2) == (flat is not None)
    with torch.device("meta"):
        assert registry.build(config)(torch.empty(2, 2, *size)).shape == (2, 5, *size)
    if flat is None and spacing.max() > 2:
        assert config["kernel_sizes"][0][spacing.argmax()] == 1


def test_more_time_buys_more_steps_and_no_smaller_a_patch_or_network():
    capacities = [Capacity.of(PLAIN_CPU, minutes, 2) for minutes in (0.1, 5, 60, 6000)]
    voxels = [capacity.patch_voxels for capacity in capacities]
    widths = [capacity.width(32**3) for capacity in capacities]
    assert (voxels, widths) == (sorted(voxels), sorted(widths))
    assert (voxels[0], widths[0], widths[-1]) == (32**3, 16, 32)


@pytest.mark.parametrize("seed", range(4))
def test_our_split_leaves_a_rare_class_in_training(tmp_path, seed):
    def keep_two_cores(number, values):
        values[values == 2] = 2 if number < 2 else 1

    task = Segmentation(read_config({"training": {"seed": seed}}))
    training = MaskTraining(task, PLAIN_CPU, None)
    data = write_folder(tmp_path, 8, edit=keep_two_cores)
    training.read_labels(samples := training.listed(data, ["train"], Layout()), is_new=True)
    assert sorted(sample.split for sample in training.hold_out(samples, None)[:2]) == ["train", "val"]


def test_the_largest_component_is_chosen_for_each_class_that_gains_and_is_one_piece():
    task = Segmentation(read_config({"classes": ["background", "gains", "loses", "lesions", "absent"]}))
    result = dict.fromkeys(("dice", "hd95", "surface_dice"), (0.5, 0.5, 0.5, None))
    result |= dict.fromkeys(("labelled", "predicted"), (True, True, True, False))
    validation = MaskValidation(task)
    validation.in_pieces = ["lesions"]
    metrics = validation.fit([result | {"largest": [0.6, 0.4, 0.6, None], "diagonal": 9}], [None])
    assert (task.config.largest_component, metrics["dice"]) == (["gains"], 0.5)
