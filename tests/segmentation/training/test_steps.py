"""A step's parts: its patches, its loss and its optimiser."""

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.losses import DiceCELoss, DiceLoss
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim import swa_utils

from monai_ext.cohort.label_set import LabelSet
from monai_ext.models.pipeline import Pipeline
from monai_ext.segmentation.training.augmentation import planned_augmentation
from monai_ext.segmentation.training.loss import MaskLoss
from monai_ext.segmentation.training.patches import Patches
from monai_ext.segmentation.training.targets import MaskTarget
from monai_ext.training.averaging import add_to_mean, gathering_statistics
from monai_ext.training.muon import Muon, orthogonalised
from monai_ext.transforms.deferred.volume import Volume

GAPS = LabelSet(("background", "a", "b"), (0, 7, 3))
NESTED = LabelSet(("background", "whole", "core"), (0, 7, 3), ((3, 7), (3,)))


def patches_of(image, mask, size, share, count, steps=(), affine=None, labels=GAPS):
    affine, random = np.eye(4) if affine is None else affine, np.random.default_rng(0)
    item = {key: MetaTensor(values[None], affine=affine) for key, values in (("image", image), ("label", mask))}
    target, patches = MaskTarget.of(mask, affine, labels), Patches(size, share, mask.dtype)
    augmentation = Pipeline("augmentation", steps, trust=False, keys=("image", "label"))
    augmentation.seed(0)
    for _ in range(count):
        (moved,) = augmentation.unfinished(patches.cut(item, target, random), "")
        done = patches.checked({k: v if isinstance(v, Volume) else Volume(v) for k, v in moved.items()})
        yield done["image"].wrapped(), done["label"].wrapped()


def test_a_patch_holds_the_voxels_that_its_affine_says():
    image = np.random.default_rng(0).random((30, 9, 20), np.float32)
    for patch, _ in patches_of(image, np.zeros(image.shape, np.uint8), (8, 12, 16), 0.5, 20):
        expected = ndimage.affine_transform(image, patch.affine.numpy(), output_shape=(8, 12, 16), order=0)
        np.testing.assert_array_equal(patch.numpy()[0], expected)


def test_a_tiny_lesion_is_not_crowded_out_by_a_large_one():
    mask = np.zeros((80, 80, 80), np.uint8)
    mask[:24, :24, :24], mask[70:72, 70:72, 70:72] = 7, 7
    sizes = [int((label > 0).sum()) for _, label in patches_of(mask.astype(np.float32), mask, (8, 8, 8), 1, 300)]
    assert min(sizes) > 0
    assert sizes.count(8) > 5  # By its volume, it would be in one patch of 1,700.


def test_sparse_labels_are_in_every_patch():
    mask = np.full((40, 40, 40), 9, np.uint8)
    mask[:, :, 20] = 0
    labels = LabelSet(GAPS.names, GAPS.values, ignore=9)
    assert all(
        (label == 0).any() for _, label in patches_of(mask + np.float32(0), mask, (8,) * 3, 0, 20, labels=labels)
    )


def test_the_augmentation_keeps_a_tilted_slice_within_itself_and_on_its_label():
    mask = np.repeat(np.array([0, 3, 7], np.uint8), 40 * 40).reshape(3, 40, 40)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", [0.2, 0.3, 0.1]).as_matrix()
    steps = planned_augmentation(np.ones(3), (1, 12, 12), [0, 1, 2], [0, 1, 2])[:1]
    for image, label in patches_of(mask.astype(np.float32), mask, (1, 12, 12), 1, 30, steps, affine):
        middle = (0, 0, slice(3, 9), slice(3, 9))
        assert label[middle].unique().tolist() in ([3], [7])
        np.testing.assert_allclose(image[middle], label[middle], atol=1e-4)


def random_batch(channels):
    torch.manual_seed(0)
    numbers = torch.randint(3, (2, 1, 4, 5, 6))
    return torch.randn(2, channels, 4, 5, 6), numbers, torch.tensor(GAPS.values)[numbers]


def test_the_loss_is_monais_for_classes_and_for_regions():
    logits, numbers, values = random_batch(3)
    expected = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)(logits, numbers)
    assert MaskLoss(GAPS, None)(logits, values).item() == pytest.approx(expected.item(), abs=1e-5)

    logits, regions = logits[:, :2], torch.cat([numbers > 0, numbers == 2], 1).float()
    expected = DiceLoss(sigmoid=True, batch=True)(logits, regions) + binary_cross_entropy_with_logits(logits, regions)
    assert MaskLoss(NESTED, None)(logits, values).item() == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize("labels", [GAPS, NESTED])
def test_ignored_voxels_count_as_if_they_were_cut_off(labels):
    logits, _, values = random_batch(labels.outputs)
    loss = MaskLoss(LabelSet(labels.names, labels.values, labels.regions, ignore=9), None)
    values[..., 4:] = 9
    assert loss(logits, values).item() == pytest.approx(MaskLoss(labels, None)(logits[..., :4], values[..., :4]).item())
    assert loss(logits, torch.full_like(values, 9)).item() == 0


@pytest.mark.parametrize("shape", [(16, 200), (64, 9)])
def test_an_orthogonalised_matrix_keeps_its_singular_vectors(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    values = u.T @ orthogonalised(matrix) @ v.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < values.diag().min() < values.diag().max() < 1.3


def test_averaged_weights_and_their_statistics_are_torchs():
    torch.manual_seed(0)
    network, batches = (
        torch.nn.Sequential(torch.nn.Conv3d(1, 2, 1), torch.nn.BatchNorm3d(2)),
        torch.rand(3, 2, 1, 2, 2, 2),
    )
    theirs, mean = swa_utils.AveragedModel(network), None
    for _ in range(3):
        torch.nn.init.normal_(network[0].weight)
        theirs.update_parameters(network)
        mean = add_to_mean(mean, network)
    swa_utils.update_bn(batches, theirs)
    network.load_state_dict(mean["weights"], strict=False)
    with gathering_statistics(network):
        list(map(network, batches))
    torch.testing.assert_close(network.state_dict(), theirs.module.state_dict())


def test_weights_that_are_no_hidden_layers_follow_adamw():
    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 2, 9)) for _ in range(2))
    optimizers = Muon([ours], 0.1, torch.float32), torch.optim.AdamW([theirs], betas=(0.95, 0.999), weight_decay=0.1)
    for weight, optimizer in zip((ours, theirs), optimizers, strict=True):
        optimizer.param_groups[0]["lr"] = 0.1
        for _ in range(5):
            optimizer.zero_grad()
            (weight - 3).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours, theirs)
