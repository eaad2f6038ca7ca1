import itertools

import monai.handlers
import nibabel
import numpy as np
import pytest
import torch
from ignite.engine import Engine, create_supervised_evaluator
from monai.data import MetaTensor, list_data_collate

from monai_ext.errors import InputError
from monai_ext.handlers import TensorBoardImageHandler, from_engine
from tests.handlers.support import PLAIN, evaluator, network, pictures, run, steps, trainer, written

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

COLORS = np.array([(0, 0, 0), (230, 159, 0), (86, 180, 233), (0, 158, 115)])
CLASSES = np.random.default_rng(0).integers(0, 3, (4, 5, 6))
ONE_HOT = np.moveaxis(np.eye(3, dtype=np.float32)[CLASSES], -1, 0)
IMAGE = np.random.default_rng(1).random((1, 4, 5, 6), dtype=np.float32)


def draw(folder, image, label=None, output=None, **options):
    """Draw a batch of one sample."""
    batch = ([image], [label])
    run([TensorBoardImageHandler(log_dir=folder, views=PLAIN, **options)], [output], [batch])
    return pictures(folder)


@pytest.mark.parametrize("seed", range(16))
def test_random_settings_give_monais_tags_steps_and_pixels(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape = [(9, 8), (1, 9, 8), (3, 9, 8), (2, 9, 8), (1, 7, 8, 9), (3, 7, 8, 9), (2, 2, 7, 8, 9), (2, 7, 8, 9)][
        seed % 8
    ]
    image, label, output = (torch.tensor(random.random((2, *shape), dtype=np.float32)) for _ in range(3))
    options = {
        "interval": int(random.integers(1, 3)),
        "epoch_level": bool(random.integers(2)),
        "index": int(random.integers(2)),
        "max_channels": 3 if seed < 8 else int(random.integers(1, 3)),
        "frame_dim": int(random.choice([-3, -2, -1, 2, 3, 4])),
    }
    theirs = monai.handlers.TensorBoardImageHandler(log_dir=str(tmp_path / "monai"), **options)
    run([theirs, TensorBoardImageHandler(log_dir=tmp_path / "ours", **options)], output, [(image, label)] * 2, 2)
    theirs.close()
    assert [entry for entry in written(tmp_path / "ours") if entry[0] != "overlay"] == written(tmp_path / "monai") != []
    assert steps(tmp_path / "ours")["overlay"] == next(iter(steps(tmp_path / "monai").values()))
    ours = pictures(tmp_path / "ours")
    for tag, expected in pictures(tmp_path / "monai").items():
        assert ours[tag].shape == expected.shape
        assert np.abs(ours[tag].astype(int) - expected).max() <= 1  # MONAI rounds down in single precision.


@pytest.mark.parametrize("build", [trainer, evaluator])
@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 8)])
@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_monais_engines_need_no_transform(tmp_path, task, shape, decollate, build):
    engine = build(task, [TensorBoardImageHandler(log_dir=tmp_path)], shape, decollate=decollate)
    engine.run()
    drawn = pictures(tmp_path)
    image, label, output = ["input_0_HWD/image", "input_1_HWD/image", "output_HWD/image"]
    if len(shape) == 2:
        image, label, output = ["input_0_HW_0", "input_1_HW", "output_HW_0"]
    assert list(drawn) == ([image, label, output, "overlay"] if task == "segmentation" else [image, "overlay"])
    if task == "segmentation":
        last = engine.state.output[0] if decollate else {key: engine.state.output[key][0] for key in ("pred", "label")}
        for tag, classes in ((label, last["label"]), (output, last["pred"].argmax(0))):
            frames = classes.numpy()[None] if len(shape) == 2 else classes.numpy()[:, ::-1, ::-1].transpose(0, 2, 1)
            np.testing.assert_array_equal(drawn[tag], COLORS[frames])


@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_ignites_own_evaluator_needs_no_transform(tmp_path, task):
    label = torch.ones(2, 6, 7, 8) if task == "segmentation" else torch.ones(2)
    engine = create_supervised_evaluator(network(task))
    TensorBoardImageHandler(log_dir=tmp_path, index=1).attach(engine)
    engine.run([(torch.rand(2, 1, 6, 7, 8), label)])
    drawn = pictures(tmp_path)
    assert len(drawn) == (4 if task == "segmentation" else 2)
    if task == "segmentation":
        np.testing.assert_array_equal(drawn["output_HWD/image"], COLORS[engine.state.output[0][1].argmax(0)])


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_from_engine_gives_the_same_pictures_as_the_default(tmp_path, task, decollate):
    options = {"batch_transform": from_engine(["image", "label"]), "output_transform": from_engine(["pred"])}
    attached = [
        TensorBoardImageHandler(log_dir=tmp_path / "a"),
        TensorBoardImageHandler(log_dir=tmp_path / "b", **options),
    ]
    evaluator(task, attached, decollate=decollate).run()
    np.testing.assert_equal(pictures(tmp_path / "a"), pictures(tmp_path / "b"))
    assert pictures(tmp_path / "a")


@pytest.mark.parametrize(
    "batch",
    [
        {"name": ["a"], "img": IMAGE[None], "seg": CLASSES[None, None]},
        {"seg": CLASSES[None, None], "image": IMAGE[None]},
        [{"image": IMAGE, "label": CLASSES[None]}],
        [torch.tensor(IMAGE[None]).bfloat16(), torch.tensor(CLASSES[None]), "extra"],
    ],
)
@pytest.mark.parametrize(
    "output", [ONE_HOT[None], {"loss": 1.0, "y_pred": ONE_HOT[None]}, (0.5, CLASSES[None]), ([ONE_HOT], [ONE_HOT * 0])]
)
def test_other_layouts(tmp_path, batch, output):
    run([TensorBoardImageHandler(log_dir=tmp_path)], output, [batch])
    drawn = pictures(tmp_path)
    assert drawn["input_0_HWD/image"].shape == (4, 5, 6, 3)
    np.testing.assert_array_equal(drawn["input_1_HWD/image"], COLORS[CLASSES])
    np.testing.assert_array_equal(drawn["output_HWD/image"], COLORS[CLASSES])


@pytest.mark.parametrize("output", [None, 0.5, torch.tensor(0.5), {"loss": 0.5}, torch.ones(1, 2, 1, 1, 1), ["text"]])
def test_an_output_that_is_no_picture_is_passed_over(tmp_path, output):
    run([TensorBoardImageHandler(log_dir=tmp_path)], output, [IMAGE[None]])
    assert steps(tmp_path) == {"input_0_HWD/image": [1], "overlay": [1]}


def test_a_short_last_batch_of_a_loader_of_unknown_length_is_drawn_once(tmp_path):
    handler = TensorBoardImageHandler(log_dir=tmp_path, index=3)
    run([handler, handler], None, iter([IMAGE[None]]))
    assert written(tmp_path) == [("input_0_HWD/image", 1), ("overlay", 1)]


def test_a_batch_with_no_picture_costs_one_warning(tmp_path):
    with pytest.warns(UserWarning, match="finds no 2D or 3D image; pass it a batch_transform") as caught:
        run([TensorBoardImageHandler(log_dir=tmp_path)], 0.5, [{"text": "a"}], epochs=3)
    assert len(caught) == 1


def test_a_wrong_frame_dim_is_named(tmp_path):
    with pytest.raises(InputError, match=r"frame_dim must be .* not 7"):
        TensorBoardImageHandler(log_dir=tmp_path, frame_dim=7)


@pytest.mark.parametrize("shape", [(1, 12, 12), (3, 12, 12), (1, 6, 6, 6)])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e9, -1e9])
def test_one_bad_voxel_changes_no_other(tmp_path, shape, bad):
    image = np.random.default_rng(0).integers(0, 9, shape) / 8
    (expected,) = draw(tmp_path / "clean", image, max_channels=3).values()
    image.flat[0] = bad
    (drawn,) = draw(tmp_path / "bad", image, max_channels=3).values()
    assert expected.max() == 255
    np.testing.assert_array_equal(drawn.reshape(-1, 3)[1:], expected.reshape(-1, 3)[1:])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_an_all_ones_mask_is_not_black(tmp_path, dtype):
    ones = np.ones((1, 4, 4, 4), dtype)
    drawn = draw(tmp_path, ones, ones, ones * 0)
    assert (drawn["input_0_HWD/image"] == 255).all()
    assert (drawn["input_1_HWD/image"] == COLORS[1]).all()
    assert (drawn["output_HWD/image"] == 0).all()


@pytest.mark.parametrize("label", [None, CLASSES[None], ONE_HOT])
@pytest.mark.parametrize(
    "output", [ONE_HOT, ONE_HOT.astype(bool), ONE_HOT * 0.4 + 0.2, ONE_HOT * 9 - 20, CLASSES[None]]
)
def test_masks_probabilities_and_logits_show_their_classes(tmp_path, label, output):
    np.testing.assert_array_equal(draw(tmp_path, IMAGE, label, output)["output_HWD/image"], COLORS[CLASSES])


@pytest.mark.parametrize("label", [CLASSES[None], ONE_HOT])
def test_a_class_keeps_its_colour_from_step_to_step(tmp_path, label):
    only_two = np.where(CLASSES == 2, 2, 0)
    outputs = [ONE_HOT * 0.2 + 0.6, ONE_HOT * np.reshape([0, 0, 1], (3, 1, 1, 1)), only_two[None], ONE_HOT]
    engine = Engine(lambda engine, batch: outputs[engine.state.epoch - 1][None])
    TensorBoardImageHandler(log_dir=tmp_path).attach(engine)
    engine.run([(IMAGE[None], label[None])], max_epochs=4)
    for number, classes in enumerate([CLASSES, only_two, only_two, CLASSES]):
        np.testing.assert_array_equal(pictures(tmp_path, number)["output_HWD/image"], COLORS[classes])


def test_nested_masks_with_no_background_channel_all_show(tmp_path):
    masks = np.zeros((3, 1, 2, 8), np.float32)
    masks[0, ..., :4], masks[1, ..., :6], masks[2, ..., :2] = 1, 1, 1
    drawn = draw(tmp_path, masks[:1] + 0.5, masks, masks * 8 - 4)
    for tag in ("input_1_HWD/image", "output_HWD/image"):
        np.testing.assert_array_equal(drawn[tag][0, 0], COLORS[[3, 3, 1, 1, 2, 2, 0, 0]])


def test_a_reconstruction_stays_grey(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (2, 16, 16))
    for name, label in (("with", image), ("without", None)):
        drawn = draw(tmp_path / name, image, label, image / 255 - 0.5)
        assert np.abs(drawn["output_HW_0"].astype(int) - drawn["input_0_HW_0"]).max() <= 1


@pytest.mark.parametrize("frame_dim", [-3, -2, -1])
def test_one_head_in_any_axis_order_gives_one_picture_with_plain_labels_and_outputs(tmp_path, frame_dim):
    head = nibabel.Nifti1Image(np.stack([IMAGE[0], CLASSES], -1), np.diag([1.0, 1.0, 2.0, 1.0]))
    drawn = []
    for codes in ("RAS", "AIL", "PSR"):
        stored = head.as_reoriented(nibabel.orientations.ornt_transform([[0, 1], [1, 1], [2, 1]], ornt(codes)))
        assert "".join(nibabel.aff2axcodes(stored.affine)) == codes
        image, label = (torch.tensor(stored.get_fdata()[None, ..., part].copy()) for part in (0, 1))
        sample = {"image": MetaTensor(image, affine=stored.affine), "label": MetaTensor(label)}
        batch = list_data_collate([{"image": MetaTensor(image * 0), "label": MetaTensor(label * 0)}, sample])
        handler = TensorBoardImageHandler(log_dir=tmp_path / codes, frame_dim=frame_dim, index=1)
        run([handler], batch["label"].as_tensor(), [batch])
        drawn.append(pictures(tmp_path / codes))
    for one, other in itertools.pairwise(drawn):
        np.testing.assert_equal(one, other)
    expected = {-3: (4, 12, 5, 3), -2: (5, 12, 4, 3), -1: (6, 5, 4, 3)}[frame_dim]
    assert [picture.shape for tag, picture in drawn[0].items() if tag != "overlay"] == [expected] * 3


def ornt(codes):
    return nibabel.orientations.axcodes2ornt(codes)


def test_drawing_leaves_the_batch_untouched(tmp_path):
    image, output = torch.tensor(IMAGE).double(), torch.tensor(ONE_HOT)
    image[0, 0, 0, 0] = output[0, 0, 0, 0] = torch.nan
    before = [image.clone(), output.clone()]
    assert len(draw(tmp_path, image, None, output)) == 2
    torch.testing.assert_close([image, output], before, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("shape", [(300, 260, 120), (2600, 2600)])
def test_a_step_of_noise_stays_within_the_stated_size(tmp_path, shape):
    noise = torch.rand(1, 1, *shape, generator=torch.Generator().manual_seed(0))
    TensorBoardImageHandler(log_dir=str(tmp_path)).attach(engine := Engine(lambda *_: noise))
    engine.run([{"image": noise, "label": noise}])
    assert 10e6 < sum(file.stat().st_size for file in tmp_path.iterdir()) < 20e6
