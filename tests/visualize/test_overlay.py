"""Pictures are checked by finding panels and coloured marks among their pixels."""

import io
import itertools

import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Resize
from PIL import Image, ImageSequence
from scipy import ndimage
from scipy.spatial.transform import Rotation

from monai_ext.errors import InputError
from monai_ext.visualize import Overlay, picture_grid
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.geometry.focus import largest_region
from monai_ext.visualize.render import layout
from monai_ext.visualize.render.text import stencil

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ORANGE, SKY = (230, 159, 0), (86, 180, 233)
RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.random((12, 14, 10))
LABEL = np.zeros(IMAGE.shape, np.uint8)
LABEL[2:7, 3:9, 2:6], LABEL[7:9, 3:9, 2:6] = 1, 2
ONE_HOT = np.moveaxis(np.eye(3)[LABEL], -1, 0)
AFFINE = np.diag([1.0, 1.5, 2.0, 1.0])


def has(pixels, color):
    return (np.asarray(pixels) == color).all(axis=-1)


@pytest.fixture
def drawn(monkeypatch):
    """Draw, and return each panel as it lies on the finished picture, and the picture's text with its positions."""

    def drawn(draw):
        boxes, words = [], []
        place, stamp, write = layout._place, layout.stamp, layout.stencil
        stencils = {}

        def spy_place(picture, panel, x, y, font):
            rows, columns = panel.pixels.shape[:2]
            boxes.append((int(x - columns / 2), int(y - rows / 2), columns, rows))
            place(picture, panel, x, y, font)

        def spy_stencil(text, *args):
            mask = write(text, *args)
            stencils[id(mask)] = text
            return mask

        def spy_stamp(picture, mask, x, y, *args, **kwargs):
            words.append((stencils.get(id(mask)), x, y))
            stamp(picture, mask, x, y, *args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(layout, "_place", spy_place)
            patch.setattr(layout, "stencil", spy_stencil)
            patch.setattr(layout, "stamp", spy_stamp)
            pixels = np.asarray(draw())
        return [pixels[y : y + rows, x : x + columns] for x, y, columns, rows in boxes], words

    return drawn


def text_of(words):
    return [text for text, _, _ in words]


def ball(shape, affine, centre, radius):
    world = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return np.linalg.norm(world - centre, axis=-1) <= radius


def random_grid(random, oblique, spacing):
    """A shape and an affine that cover about 48 mm around the origin."""
    spacing = random.permutation(spacing)
    matrix = np.eye(3)[random.permutation(3)] * random.choice([-1, 1], 3) * spacing
    if oblique:
        matrix = Rotation.from_rotvec(random.normal(size=3) * 0.4).as_matrix() @ matrix
    shape = tuple((48 / spacing).astype(int))
    return shape, nibabel.affines.from_matvec(matrix, -matrix @ (np.array(shape) - 1) / 2)


@pytest.mark.parametrize("seed", range(16))
def test_a_ball_and_its_mask_are_round_and_in_their_place_under_any_two_affines(drawn, seed):
    random = np.random.default_rng(seed)
    shape, affine = random_grid(random, seed % 2, [1.0, 1.0, 2.0])
    mask_shape, mask_affine = random_grid(random, seed % 3 == 0, [0.8, 1.0, 1.5]) if seed % 4 > 1 else (shape, affine)
    x, y, z = centre = random.permutation([4.0, 7.0, 10.0]) * random.choice([-1, 1], 3)
    mask = nibabel.Nifti1Image(ball(mask_shape, mask_affine, centre, 9).astype(np.uint8), mask_affine)
    convention = "radiological" if seed < 8 else "neurological"
    overlay = Overlay(ball(shape, affine, centre, 9), mask, affine=affine, convention=convention)
    panels, words = drawn(lambda: overlay.planes(size=200))

    right = -x if seed < 8 else x
    millimetres = (np.abs(affine[:3, :3]) @ shape).max() / 200
    for panel, expected in zip(panels, [(-y, right), (-z, right), (-z, -y)], strict=True):
        for marked in (panel[..., 0] > 127, ndimage.binary_fill_holes(has(panel, ORANGE))):
            points = (np.argwhere(marked) + 0.5 - np.array(marked.shape) / 2) * millimetres
            np.testing.assert_allclose(points.mean(axis=0), expected, atol=0.7)
            np.testing.assert_allclose(points.std(axis=0), 9 / 2, rtol=0.12)
    letters = [word for word in words if word[0] in set("LRAPSI")]
    sides = "RL" if seed < 8 else "LR"
    for start, (vertical, horizontal) in zip((0, 4, 8), [("AP", sides), ("SI", sides), ("SI", "AP")], strict=True):
        by_row, by_column = (text_of(sorted(letters[start : start + 4], key=lambda word: word[n])) for n in (2, 1))
        assert (by_row[0] + by_row[-1], by_column[0] + by_column[-1]) == (vertical, horizontal)


@pytest.mark.parametrize("tilt", [0, 0.2])
def test_all_48_axis_orders_give_one_picture(tilt):
    affine = nibabel.affines.from_matvec(Rotation.from_euler("x", tilt).as_matrix() @ AFFINE[:3, :3], [3, -20, 7])
    head = nibabel.Nifti1Image(np.stack([IMAGE, LABEL, np.roll(LABEL, 1, 1)], -1), affine)
    pictures = []
    for order, signs in itertools.product(itertools.permutations(range(3)), itertools.product([1, -1], repeat=3)):
        stored = head.as_reoriented(np.column_stack([order, signs]))
        overlay = Overlay(*np.moveaxis(stored.get_fdata(), -1, 0), affine=stored.affine)
        pictures.append(np.asarray(overlay.planes(through="error", size=61)).astype(int))
    for picture in pictures[1:]:
        assert np.abs(picture - pictures[0]).max() <= (1 if tilt else 0)


def test_with_no_affine_nothing_is_claimed_and_the_axes_are_as_stored(drawn):
    resized = Resize(IMAGE.shape)(MetaTensor(RANDOM.random((1, 5, 6, 7))))
    for image in (resized, MetaTensor(IMAGE[None]), IMAGE):
        panels, words = drawn(Overlay(image, LABEL == 1).planes)
        assert not any(text in set("LRAPSI") or "mm" in text or "Axial" in text for text in text_of(words))
    rows, columns = np.argwhere(has(panels[2], ORANGE)).T * 14 / 320
    np.testing.assert_allclose([rows.min(), rows.max(), columns.min(), columns.max()], [2, 7, 3, 9], atol=0.1)
    from_file = MetaTensor(IMAGE[None], meta={"original_affine": np.eye(4)})
    assert "L" in text_of(drawn(Overlay(from_file).planes)[1])


def test_the_planes_go_through_the_structure_the_largest_error_or_a_point(drawn):
    label = np.zeros((60, 60, 60), np.uint8)
    label[1:4, 1:4, 1:4] = label[10:31, 10:31, 10:31] = label[50:55, 40:45, 2:7] = 1
    prediction = label.copy()
    prediction[50:], prediction[2, 2, 2] = 0, 0
    overlay = Overlay(label, label, prediction, affine=np.eye(4))
    for through, (x, y, z) in {
        "error": (52, 42, 4),
        "label": (20, 20, 20),
        "center": (30, 30, 30),
        (1, 2, 3): (1, 2, 3),
    }.items():
        words = text_of(drawn(lambda through=through: overlay.planes(through=through, size=64))[1])
        found = [float(text.split()[3]) for text in words if text and " = " in text]
        np.testing.assert_allclose(found, [z, y, x], atol=1)


@pytest.mark.parametrize("seed", range(10))
def test_the_focus_is_a_voxel_of_the_mask(seed):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 130, 3)) < 10.0 ** -random.integers(0, 5)
    mask[tuple(random.integers(mask.shape))] = True
    point, low, high = largest_region(mask)
    assert mask[tuple(point)]
    assert ((low <= point) & (point <= high)).all()


@pytest.mark.parametrize("label", [LABEL, LABEL[None].astype(np.float32), ONE_HOT, torch.tensor(ONE_HOT).bool()])
@pytest.mark.parametrize("prediction", [ONE_HOT, ONE_HOT * 0.4 + 0.2, torch.tensor(ONE_HOT * 9 - 20).bfloat16()])
def test_every_form_of_a_segmentation_gives_the_same_picture(label, prediction):
    expected = Overlay(IMAGE, LABEL, LABEL, affine=AFFINE).planes(size=64)
    assert Overlay(IMAGE, label, prediction, affine=AFFINE).planes(size=64) == expected


@pytest.mark.parametrize("prediction", [(LABEL > 0) * 0.2 + 0.4, (LABEL > 0) * 0.5 - 0.3, (LABEL > 0) * 7.5 - 4.1])
def test_one_channel_of_probabilities_or_logits_is_thresholded(prediction):
    assert Overlay(IMAGE, LABEL > 0, prediction).planes(size=64) == Overlay(IMAGE, LABEL > 0, LABEL > 0).planes(size=64)


def test_a_mask_with_soft_edges_is_still_a_mask():
    soft = ndimage.shift((LABEL > 0).astype(float), 0.2, order=1)
    assert Overlay(IMAGE, soft).planes(size=64) == Overlay(IMAGE, soft > 0.5).planes(size=64)


def test_the_error_view_tells_missed_extra_and_wrong_voxels_apart(drawn):
    label, prediction = np.array([[1, 1, 0, 0, 1, 300]]), np.array([[1, 0, 1, 0, 2, 45]])
    overlay = Overlay(np.zeros((1, 6)), label, prediction, class_names={1: "liver"})
    (_, _, errors), words = drawn(lambda: overlay.planes(size=60))
    right, missed, extra, nothing, wrong, same_color = errors[5, 5::10].astype(int)
    assert not right.any()
    assert not nothing.any()
    assert (missed.argmax(), extra.argmax(), wrong.argmin()) == (2, 0, 2)
    assert same_color.tolist() == wrong.tolist()
    assert {"liver", "class 2", "class 300", "missed", "extra", "wrong class"} <= set(text_of(words))


def test_an_outline_leaves_the_inside_and_a_fill_tints_it_in_the_class_colour(drawn):
    label = np.pad(np.full((4, 4), 2), 2)
    outline, fill = (drawn(Overlay(label * 0, label, style=style).planes)[0][0] for style in ("outline", "fill"))
    assert tuple(outline[80, 160]) == tuple(fill[80, 160]) == SKY
    assert not outline[160, 160].any()
    assert not fill[79, 160].any()
    np.testing.assert_allclose(fill[160, 160], np.multiply(SKY, 0.4), atol=1)


@pytest.mark.parametrize(("window", "low", "high"), [("lung", -1350, 150), ("brain", 0, 80), ((10, 20), 10, 20)])
def test_a_window_maps_values_to_grey(drawn, window, low, high):
    values = np.array([-2000, low, (low + high) / 2, high, 3000])
    (panel,), _ = drawn(Overlay(np.tile(values.repeat(8), (8, 1)), window=window).planes)
    np.testing.assert_allclose(panel[20, 32::64, 0], [0, 0, 127, 255, 255], atol=1)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e30])
@pytest.mark.parametrize("tilt", [0, 0.3])
def test_one_bad_voxel_leaves_the_picture_readable(drawn, bad, tilt):
    affine = nibabel.affines.from_matvec(Rotation.from_euler("y", tilt).as_matrix())
    image = IMAGE.copy()
    image[6, 7, 5] = bad
    clean, spoilt = (drawn(Overlay(each, affine=affine).planes)[0][0] for each in (IMAGE, image))
    assert np.mean(np.abs(clean.astype(int) - spoilt) > 3) < 0.1
    assert clean.std() > 30


def test_a_tiny_object_and_a_constant_image_show(drawn):
    dot = np.zeros((90, 90, 90), np.float32)
    dot[45, 45, 45] = 3
    assert drawn(Overlay(dot).planes)[0][0].max() > 200
    assert drawn(Overlay(np.ones((5, 5, 5))).planes)[0][0].min() == 255


def test_rgb_stays_rgb_and_channels_get_a_row_each(drawn):
    colors = np.reshape(np.array([200, 30, 90], np.uint8), (3, 1, 1))
    assert has(drawn(Overlay(np.tile(colors, (1, 6, 8))).planes)[0][0], (200, 30, 90)).all()
    record = np.full((5, 6, 7), np.array((200, 30, 90), [(name, "u1") for name in "RGB"]))
    assert has(drawn(Overlay(nibabel.Nifti1Image(record, AFFINE), rgb=True).planes)[0][1], (200, 30, 90)).all()
    panels, _ = drawn(Overlay(np.stack([IMAGE * 0, IMAGE * 0 + 1]), LABEL).planes)
    assert [np.median(panel) for panel in panels] == [0, 0, 0, 255, 255, 255]
    assert all(has(panel, ORANGE).any() for panel in panels)


def test_a_coarse_heat_map_is_stretched_over_the_image(drawn):
    heat = np.zeros((4, 4, 4), np.float32)
    heat[2, 1, 1] = 2
    inherited = MetaTensor(heat[None], affine=torch.tensor(AFFINE))
    for each in (heat, inherited):
        (axial, _, _), words = drawn(Overlay(np.zeros((16, 16, 16)), heatmap=each, affine=AFFINE).planes)
        place = np.argwhere(axial.sum(axis=-1) > 0.8 * axial.sum(axis=-1).max()).mean(axis=0) / axial.shape[:2]
        np.testing.assert_allclose(place, [5 / 8, 3 / 8], atol=0.01)  # Posterior, and on the patient's right.
        assert "Axial  z = 11 mm" in text_of(words)


def test_a_continuous_target_is_drawn_in_grey_with_one_window(drawn):
    panels, _ = drawn(Overlay(IMAGE[..., 0], IMAGE[..., 1], IMAGE[..., 1] / 2).planes)
    assert all(np.ptp(panel, axis=-1).max() == 0 for panel in panels)
    assert panels[2].mean() == pytest.approx(panels[1].mean() / 2, abs=3)


def test_a_montage_spans_the_structure(drawn):
    panels, words = drawn(lambda: Overlay(IMAGE, LABEL, affine=AFFINE).montage(columns=3))
    assert [text for text in text_of(words) if " = " in text] == [f"Axial  z = {z} mm" for z in (4, 6, 8, 10)]
    assert all(has(panel, ORANGE).any() for panel in panels)


def test_an_animation_has_a_frame_for_each_slice_in_the_class_colours():
    gif = Image.open(io.BytesIO(Overlay(IMAGE, LABEL, affine=AFFINE, style="fill").animation(size=100)))
    counts = np.array([has(frame.convert("RGB"), SKY).sum() for frame in ImageSequence.Iterator(gif)])
    assert (counts > counts.min()).tolist() == LABEL.any(axis=(0, 1)).tolist()


def test_text_stays_one_line_of_text_and_keeps_its_end():
    assert stencil("a\nb\udc80", 14) == stencil("a\\nb\\udc80", 14)
    one, other = (stencil("folder/" * 500 + name, 14, 300) for name in ("case_1.nii", "case_2.nii"))
    assert one.width <= 301
    assert one != other


def test_a_grid_holds_each_picture_unchanged_and_survives_png():
    pictures = [Image.fromarray(RANDOM.integers(0, 256, (20, 30 - n, 3), np.uint8)) for n in range(3)]
    grid = picture_grid(pictures, columns=2)
    for picture, (x, y) in zip(pictures, [(0, 0), (32, 0), (0, 22)], strict=True):
        assert grid.crop((x, y, x + picture.width, y + 20)) == picture
    Image.open(io.BytesIO(png(grid))).verify()
    np.testing.assert_array_equal(Image.open(io.BytesIO(png(grid))), grid)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": LABEL[1:]}, r"label has shape \(11, 14, 10\) and the image \(12, 14, 10\)"),
        ({"prediction": MetaTensor(LABEL[None, 2:], affine=torch.tensor(AFFINE))}, r"prediction has shape \(10, 14"),
        ({"label": ONE_HOT[None]}, r"label must be one 3D case.* \(1, 3, 12, 14, 10\)"),
        ({"label": "mask.nii"}, "array of numbers, not of <U8"),
        ({"heatmap": ONE_HOT}, "one channel, not 3"),
        ({"affine": np.zeros((4, 4))}, r"affine must be .* not \[\[0.0"),
        ({"window": "lungs"}, "abdomen, bone.* not 'lungs'"),
        ({"window": (5, 5)}, r"not \(5, 5\)"),
        ({"style": "dots"}, "style must be one of outline, fill, not 'dots'"),
        ({"channels": [1]}, r"channels \[1\] of an image with 1"),
        ({"rgb": True}, "with 1 as RGB"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Overlay(IMAGE, **{"affine": AFFINE} | options)


def test_layers_that_share_the_images_affine_follow_the_one_that_replaces_it():
    arrays, mirrored = (IMAGE, LABEL, ONE_HOT), AFFINE * [-1, 1, 1, 1]
    tensors = [MetaTensor(each, affine=torch.tensor(AFFINE)) for each in arrays]
    np.testing.assert_array_equal(
        Overlay(*tensors, affine=mirrored).planes(), Overlay(*arrays, affine=mirrored).planes()
    )


def test_a_grid_under_a_title_keeps_its_pictures_whole():
    pictures = [Image.new("RGB", (30, 20), color) for color in (ORANGE, SKY)]
    plain, titled = (np.asarray(picture_grid(pictures, columns=2, title=title)) for title in ("", "Title"))
    np.testing.assert_array_equal(titled[-len(plain) :], plain)
    assert titled[: -len(plain)].max() == 255


def test_a_slice_with_a_channel_axis_claims_no_plane(drawn):
    one = np.moveaxis(IMAGE[..., :1], 2, 0)
    panels, words = drawn(Overlay(one, affine=AFFINE).planes)
    assert (len(panels), text_of(words)) == (1, [])
    assert "Sagittal  x = 0 mm" in text_of(drawn(Overlay(one, affine=AFFINE, spatial_dims=3).planes)[1])


@pytest.mark.parametrize("folder", ["a_long_name_" * 3, "folder/" * 100, "x" * 900])
def test_a_long_title_keeps_its_file_name_and_its_score(drawn, folder):
    overlay = Overlay(IMAGE, title=f"{folder}/sub-0007_ses-2_acq-highres_T2w.nii.gz   Dice 0.123")
    words = text_of(drawn(lambda: overlay.planes(size=256, text_size=34))[1])
    *lines, score = [text for text in words if not text.startswith("Axis")]
    assert ("".join(lines).rpartition("/")[2], score) == ("sub-0007_ses-2_acq-highres_T2w.nii.gz", "Dice 0.123")
    assert max(stencil(line, 41).width for line in lines) <= overlay.planes(size=256, text_size=34).width - 68
