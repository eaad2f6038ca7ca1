"""What `add_volume` writes, read back by the manual's definition and compared in world coordinates."""

import threading

import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from nibabel.affines import apply_affine
from torch.utils.tensorboard import SummaryWriter

from monai_ext.errors import InputError
from monai_ext.handlers._board.event_file import DirectWriter
from monai_ext.visualize import add_volume
from tests.viewer.records import MARKER, ball, decode, logged, ramp, random_grid, world


@pytest.fixture
def record(tmp_path):
    def write(image, **options):
        add_volume(DirectWriter(str(tmp_path)), "case", image, 3, **options)
        return logged(tmp_path)["case", 3]

    return write


def voxels_at(layer, points):
    indices = apply_affine(np.linalg.inv(layer["affine"]), points)
    np.testing.assert_allclose(indices, np.rint(indices), atol=1e-6)
    return layer["voxels"][tuple(np.moveaxis(np.rint(indices).astype(int), -1, 0))]


@pytest.mark.parametrize("seed", range(8))
def test_every_voxel_keeps_its_place_and_every_label_its_number(record, seed):
    (shape, affine), (own_shape, own_affine) = random_grid(seed), random_grid(seed + 101)
    points, own_points = world(shape, affine), world(own_shape, own_affine)
    numbers = [[0, 1, 2], [0, 3, 200], [-1, 0, 70_000], range(0, 900, 3)][seed % 4]
    label = ball(own_points, 9).astype(int) * numbers[-1]
    prediction = np.random.default_rng(seed).choice(numbers, shape)
    mask = MetaTensor(torch.as_tensor(label), affine=own_affine)
    header, layers = decode(record(ramp(points), affine=affine, label=mask, prediction=prediction, name="é\n"))
    np.testing.assert_array_equal(voxels_at(layers["label"], own_points), label)
    np.testing.assert_array_equal(voxels_at(layers["prediction"], points), prediction)
    np.testing.assert_allclose(voxels_at(layers["Image"], points), ramp(points), atol=np.ptp(ramp(points)) / 4000)
    assert np.linalg.norm(header["start"] - MARKER) < 4
    assert (header["name"], header["anatomical"]) == ("é\n", True)


@pytest.mark.parametrize("seed", range(4))
def test_an_image_that_is_shrunk_to_its_budget_stays_in_place_under_an_exact_label(record, seed):
    shape, affine = random_grid(seed)
    shape, affine = np.multiply(shape, 2), affine @ np.diag([0.5, 0.5, 0.5, 1])
    points = world(shape, affine)
    noise = np.random.default_rng(seed).uniform(-40, 40, shape)
    written = record(ramp(points) + noise, affine=affine, label=ball(points, 9), max_bytes=50_000)
    assert 35_000 < len(written) <= 50_000
    _, layers = decode(written)
    image = layers["Image"]
    assert image["shrunk"]
    error = image["voxels"] - ramp(world(image["shape"], image["affine"]))
    # Half a voxel's shift would move the mean by 0.3 or more, and a wrong scale would part the two halves.
    for axis in range(3):
        assert max(abs(half.mean()) for half in np.array_split(error, 2, axis)) < 0.25
    np.testing.assert_array_equal(voxels_at(layers["label"], points), ball(points, 9))


def test_a_triple_of_128_cubed_noise_fits_two_megabytes(record):
    random = np.random.default_rng(0)
    label, prediction = random.integers(3, size=(2, 128, 128, 128), dtype=np.uint8)
    written = record(random.random(label.shape, np.float32), label=label, prediction=prediction)
    assert len(written) <= 2_000_000
    _, layers = decode(written)
    assert np.array_equal(layers["label"]["voxels"], label)
    assert np.array_equal(layers["prediction"]["voxels"], prediction)


def test_labels_stay_exact_even_past_the_budget(record):
    label = np.random.default_rng(0).integers(16, size=(64, 64, 64))
    written = record(label * 1.5, label=label, max_bytes=50_000)
    assert len(written) > 100_000
    np.testing.assert_array_equal(decode(written)[1]["label"]["voxels"], label)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_hounsfield_units_are_kept_exactly(record, dtype):
    scan = np.random.default_rng(0).integers(-3024, 3072, (9, 8, 7)).astype(dtype)
    image = decode(record(nibabel.Nifti1Image(scan, np.eye(4)), window="lung"))[1]["Image"]
    np.testing.assert_array_equal(image["voxels"], scan)
    assert (image["exact"], image["window"]) == (True, [-1350, 150])


def test_an_outlier_and_nan_are_kept_and_cost_no_contrast(record):
    scan = np.random.default_rng(0).random((20, 20, 20))
    scan[0, 0, :3] = 1e6, np.nan, np.inf
    voxels = decode(record(scan))[1]["Image"]["voxels"]
    scan[0, 0, 2] = np.nan
    np.testing.assert_allclose(voxels, scan, atol=1e-3)


@pytest.mark.parametrize("value", [0.0, -2.5, np.nan])
def test_a_constant_image(record, value):
    np.testing.assert_array_equal(decode(record(np.full((3, 1, 2), value)))[1]["Image"]["voxels"], value)


def test_channels_scores_and_a_coarse_signed_heat_map(record):
    random = np.random.default_rng(0)
    scan, logits, heat = random.integers(99, size=(2, 8, 8, 8)), random.normal(size=(3, 8, 8, 8)), np.zeros((2, 2, 2))
    heat[0, 0, 0], heat[1, 1, 1] = -0.3, 0.7
    header, layers = decode(record(scan, prediction=logits, heatmap=heat, class_names=["air", "liver"]))
    np.testing.assert_array_equal(layers["Channel 1"]["voxels"], scan[1])
    np.testing.assert_array_equal(layers["prediction"]["voxels"], logits.argmax(0))
    np.testing.assert_allclose(layers["heatmap"]["voxels"], heat, atol=1e-12)
    np.testing.assert_allclose(world((2, 2, 2), layers["heatmap"]["affine"])[1, 0, 1], [5.5, 1.5, 5.5])
    assert [entry["name"] for entry in header["classes"]] == ["air", "liver", "class 2"]
    assert (header["convention"], header["anatomical"]) == ("stored", False)


@pytest.mark.parametrize(("dip", "low"), [(0, 0), (-1e-6, 0), (-4, -8)])
def test_the_heat_maps_window_reaches_a_sharp_peak(record, dip, low):
    heat = np.random.default_rng(0).random((16, 16, 16))
    heat[3, 4, 5], heat[9, 9, 9], heat[0, 0, :2] = 8, dip, (np.nan, np.inf)
    _, layers = decode(record(np.zeros(heat.shape), heatmap=heat))
    assert layers["heatmap"]["window"] == [low, 8]


@pytest.mark.parametrize("names", [np.array(["air", "liver"]), {0: "air", 1: "liver"}, {"0": "air", "1": "liver"}])
def test_class_names_may_be_an_array_or_come_from_json(record, names):
    header, _ = decode(record(np.zeros((5, 5, 5)), label=np.ones((5, 5, 5)), class_names=names))
    assert [entry["name"] for entry in header["classes"]] == ["air", "liver"]


def test_without_waiting_the_case_is_copied_and_written_by_another_thread(tmp_path):
    released, threads = threading.Event(), []

    class Held(SummaryWriter):
        def flush(self):
            threads.append(threading.current_thread())
            assert released.wait(60)
            super().flush()

    scan = np.arange(24.0).reshape(2, 3, 4)
    writer = Held(str(tmp_path))
    job = add_volume(writer, "case", scan, 1, wait=False)
    scan[:] = 0
    assert not job.done()
    released.set()
    job.result()
    assert threads[0] is not threading.current_thread()
    assert decode(logged(tmp_path)["case", 1])[1]["Image"]["voxels"].ravel().tolist() == list(range(24))
    writer.close()


def test_a_failure_is_raised_or_else_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr("monai_ext.visualize.record.case.MOST_BYTES", 50_000)
    writer, scan = DirectWriter(str(tmp_path)), np.ones((64, 64, 64))
    noise = {"label": np.random.default_rng(0).integers(16, size=scan.shape), "max_bytes": 50_000}
    with pytest.raises(InputError, match=r"the volume takes [\d,]+ bytes with exact labels, and the limit is 50,000"):
        add_volume(writer, "case", scan, 0, **noise)
    with pytest.warns(UserWarning, match=r"cannot log the volume 'case' \(InputError: the volume takes"):
        assert isinstance(add_volume(writer, "case", scan, 0, wait=False, **noise).exception(), InputError)
    assert logged(tmp_path) == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": np.zeros((4, 5))}, r"one 3D case, with any channels first, not of shape \(4, 5\)"),
        ({"label": np.zeros((2, 2, 2))}, r"the label has shape \(2, 2, 2\) and the image \(4, 4, 4\)"),
        ({"affine": np.zeros((4, 4))}, "affine must be a finite 4×4 matrix that is not flat"),
        ({"max_bytes": 10}, "max_bytes must be a whole number of at least 50000, not 10"),
        ({"max_bytes": 10**9}, "max_bytes must be at most 64000000, not 1000000000"),
        ({"image": np.zeros((41,) * 3), "prediction": np.arange(41**3).reshape(41, 41, 41)}, "classes, not 68,921"),
    ],
)
def test_wrong_input_is_named(record, options, message):
    with pytest.raises(InputError, match=message):
        record(**{"image": np.zeros((4, 4, 4))} | options)
