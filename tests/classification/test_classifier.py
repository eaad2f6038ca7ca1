import time
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import ComponentLocator
from monai.transforms import LoadImage

from monai_ext.classification import Classifier, predict
from monai_ext.errors import InputError
from tests.classification.scans_for_tests import PREPROCESSING, edited, probabilities, write_scan


class Remembering:
    """A transform that no two threads may share."""

    def __call__(self, data):
        self.data = data
        time.sleep(0.002)
        return self.data


@pytest.fixture(scope="module")
def classifier(model):
    return Classifier.load(model)


def test_every_form_of_a_scan_gives_the_tables_probabilities(tmp_path, model, sides, classifier):
    path = sides / "right" / "1.nii.gz"  # Stored mirrored, so the affine matters.
    expected = probabilities(predict(model, path, tmp_path / "p.csv").out)[0]
    image = nib.load(path)
    voxels = image.get_fdata(dtype=np.float32)
    before = voxels.copy()
    found = classifier.predict([path, str(path), image, LoadImage()(path), voxels[::-1]])
    found += classifier.predict((voxels, torch.from_numpy(voxels)[None]), affine=image.affine)
    for each in found:
        assert (each.label, tuple(each.probabilities), each.warnings) == ("right", classifier.classes, ())
        np.testing.assert_allclose(list(each.probabilities.values()), expected, atol=1e-6)
    assert classifier.predict(voxels).label == "left"
    np.testing.assert_array_equal(voxels, before)


def test_threads_get_what_one_gets(tmp_path, model, sides):
    steps = [*PREPROCESSING, {"_target_": f"{__name__}.Remembering"}]
    shared = Classifier.load(edited(model, tmp_path, preprocessing=steps), trust=True)
    scans = sorted(sides.rglob("*.gz"))
    expected = [each.probabilities["left"] for each in shared.predict(scans, tta=3)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda scan: shared.predict(scan, tta=3).probabilities["left"], scans * 3))
    np.testing.assert_allclose(found, expected * 3, atol=1e-6)


@pytest.mark.parametrize(
    ("scan", "affine", "message"),
    [
        ("gone.nii", None, "gone.nii: No such file"),
        ("gone.nii", np.eye(4), "pass affine only with an array"),
        (np.ones((8, 8)), None, r"float64 \(8, 8\), not real numbers of shape"),
        (np.ones((2, 8, 8, 8)), None, r"it has 2 channels"),
        (np.full((8, 8, 8), np.nan), None, r"512 voxels are NaN"),
        (np.ones((8, 8, 8)), np.zeros((4, 4)), "affine must be a finite, invertible"),
        ({"image": 1}, None, "not dict"),
    ],
)
def test_refusals(classifier, scan, affine, message):
    with pytest.raises(InputError, match=message):
        classifier.predict(scan, affine=affine)


def test_bundles_still_find_monais_classifier(classifier):
    assert ComponentLocator().get_component_module_name("Classifier") == "monai.networks.nets.classifier"


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz"])
def test_a_nibabel_image_of_a_truncated_file_is_refused_by_name(tmp_path, model, name):
    path = write_scan(tmp_path / name, np.random.default_rng(0).random((24, 24, 24)))
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match=rf"{name}: "):
        Classifier.load(model).predict(nib.load(path))


def test_a_nibabel_image_in_metres_is_read_as_its_file_is(model, sides):
    image = nib.load(sides / "left" / "0.nii.gz")
    in_metres = nib.Nifti1Image(image.get_fdata(), np.diag([1e-3, 1e-3, 1e-3, 1]))
    in_metres.header.set_xyzt_units("meter")
    classifier = Classifier.load(model)
    assert classifier.predict(in_metres) == classifier.predict(image)
