"""A dataset that gives the image and its mask a chain each keeps them together."""

from concurrent.futures import ThreadPoolExecutor

import monai
import nibabel
import numpy as np
import pytest

import monai_ext
import monai_ext.transforms as t
from monai_ext.errors import InputError

VALUES = np.arange(12**3, dtype=np.float32).reshape(12, 12, 12)


@pytest.fixture(params=["ImageDataset", "ArrayDataset"])
def dataset(request, tmp_path):
    """The image and the mask hold the same numbers, each in one voxel."""
    nibabel.save(nibabel.Nifti1Image(VALUES, np.eye(4)), path := str(tmp_path / "a.nii"))

    def make(for_image, for_mask, library=monai_ext):
        first = library.transforms.EnsureChannelFirst(channel_dim="no_channel")
        chains = [library.transforms.Compose([first, *steps]) for steps in (for_image, for_mask)]
        if request.param == "ImageDataset":
            return library.data.ImageDataset([path], [path], None, *chains).set_random_state(1)
        return library.data.ArrayDataset([VALUES], chains[0], [VALUES], chains[1]).set_random_state(1)

    return make


def noise(m=t):
    return m.RandGaussianNoise(prob=1, std=0.01)


def flips(m=t):
    return m.OneOf([m.Flip(0), m.Flip(1), m.RandRotate90(prob=0.5)])


SHARED = t.RandSpatialCrop(4)


@pytest.mark.parametrize(
    ("for_image", "for_mask"),
    [
        ([noise(), t.RandSpatialCrop(4)], [t.RandSpatialCrop(4)]),
        ([noise(monai.transforms), monai.transforms.RandSpatialCrop(4)], [monai.transforms.RandSpatialCrop(4)]),
        ([t.Compose([noise(), t.RandFlip(0.5, 0)]), t.RandFlip(0.5, 1)], [t.RandFlip(0.5, 0), t.RandFlip(0.5, 1)]),
        ([noise(), t.RandAffine(1, 0.5, mode="nearest")], [t.RandAffine(1, 0.5)]),
        ([noise(), flips()], [flips()]),
        ([noise(), SHARED], [SHARED]),
        ([SHARED], [SHARED]),
    ],
)
def test_image_and_mask_move_together(dataset, for_image, for_mask):
    with ThreadPoolExecutor(3) as threads:
        pairs = list(threads.map(dataset(for_image, for_mask).__getitem__, [0] * 12))
    for image, mask in pairs:
        np.testing.assert_array_equal(image.round(), mask)
    assert len({mask.numpy().tobytes() for _, mask in pairs}) > 2


def test_chains_that_monai_keeps_together_give_monais_result(dataset):
    def chains(m):
        return [m.RandSpatialCrop(4), flips(m), m.RandShiftIntensity(1, prob=1), noise(m)], [
            m.RandSpatialCrop(4),
            flips(m),
            noise(m),
        ]

    mine, reference = (dataset(*chains(library.transforms), library) for library in (monai_ext, monai))
    for _ in range(4):
        for result, expected in zip(mine[0], reference[0], strict=True):
            np.testing.assert_allclose(result, expected, atol=1e-3)


def test_a_choice_that_only_one_chain_makes_is_refused(dataset):
    with pytest.raises(InputError, match="moved apart, since their transforms choose RandFlip in different ways"):
        dataset([t.OneOf([t.RandFlip(), noise()])], [t.RandFlip()])[0]


@pytest.mark.filterwarnings("ignore:Resize blends")
def test_only_the_mask_is_sampled_by_nearest_and_only_by_default(dataset):
    image, mask = dataset([t.Resize((7, 7, 7))], [t.Resize((7, 7, 7))])[0]
    np.testing.assert_allclose(image, monai.transforms.Resize((7, 7, 7))(VALUES[None]), atol=1e-3)
    np.testing.assert_array_equal(mask, monai.transforms.Resize((7, 7, 7), mode="nearest-exact")(VALUES[None]))
    resize = t.Resize((7, 7, 7))
    for given in (t.Resize((7, 7, 7), mode="area"), lambda mask: resize(mask, mode="area")):
        np.testing.assert_allclose(dataset([], [given])[0][1], image, atol=1e-3)


def test_a_subclass_of_compose_gets_the_arguments_that_monai_gives_it(tmp_path):
    class WithMetadata(t.Compose):
        def __call__(self, image, meta, lazy):
            return super().__call__(image[None], lazy=lazy), meta

    nibabel.save(nibabel.Nifti1Image(VALUES, np.eye(4)), path := str(tmp_path / "a.nii"))
    chains = [WithMetadata([t.Flip(0)]) for _ in range(2)]
    data = monai_ext.data.ImageDataset([path], [path], None, *chains, image_only=False, transform_with_metadata=True)
    np.testing.assert_array_equal(data[0][1][0], VALUES[::-1])
