"""The image handler's own views, and the thread that draws them."""

import inspect
import threading

import monai.handlers
import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events
from monai.data import MetaTensor, list_data_collate

from monai_ext.errors import InputError
from monai_ext.handlers import TensorBoardImageHandler, TensorBoardStatsHandler
from monai_ext.handlers._board.drawing_thread import MOST_JOBS, drawing_thread
from monai_ext.handlers._hooks.guard import Guard
from monai_ext.visualize import Overlay
from tests.handlers.support import count_of, pictures, run, steps

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IMAGE = np.random.default_rng(0).random((1, 1, 6, 7, 8), np.float32)
LABEL = (IMAGE > 0.6).astype(np.float32)


@pytest.fixture
def gate():
    """Calling it keeps the drawing thread busy until the event that it returns is set."""
    opened = threading.Event()

    def close():
        drawing_thread.submit(lambda: opened.wait(60), Guard(), "wait")
        return opened

    yield close
    opened.set()


def test_the_overlay_is_the_picture_of_the_chosen_case_under_its_name(tmp_path):
    affine = np.diag([-1.0, 1.0, 3.0, 1.0])
    samples = [
        {
            "image": MetaTensor(IMAGE[0] * n, affine=affine, meta={"filename_or_obj": f"/data/p{n}/t1.nii"}),
            "label": LABEL[0],
        }
        for n in (0, 1)
    ]
    options = {"class_names": ["none", "lesion"], "views": "overlay", "index": 1}
    drawing = {"window": (0, 2), "style": "fill", "convention": "neurological"}
    logits = np.concatenate([IMAGE * 0, IMAGE * 9 - 4], axis=1).repeat(2, axis=0)
    run([TensorBoardImageHandler(log_dir=tmp_path, drawing=drawing, **options)], logits, [list_data_collate(samples)])
    expected = Overlay(
        IMAGE[0],
        LABEL[0],
        IMAGE[0] > 4 / 9,
        affine=affine,
        title="p1/t1.nii",
        class_names=["none", "lesion"],
        **drawing,
    )
    np.testing.assert_equal(pictures(tmp_path), {"overlay": np.asarray(expected.planes(size=256, text_size=34))[None]})


def test_views_choose_the_pictures(tmp_path):
    handler = TensorBoardImageHandler(log_dir=tmp_path, views=["label", "montage", "animation"], frame_dim=-1)
    run([handler], LABEL, [(IMAGE, LABEL)])
    drawn = pictures(tmp_path)
    assert {tag: len(frames) for tag, frames in drawn.items()} == {
        "input_1_HWD/image": 6 + 2,
        "montage": 1,
        "animation": 8,
    }
    assert all(count_of(frames[0], (230, 159, 0)) > 5 for frames in drawn.values())


def test_keys_serve_for_transforms(tmp_path):
    by_key = TensorBoardImageHandler(log_dir=tmp_path / "a", batch_transform=["ct", "seg"], output_transform="mask")
    run([by_key], [{"pred": IMAGE[0], "mask": 1 - LABEL[0]}], [[{"seg": LABEL[0], "ct": IMAGE[0]}]])
    run([TensorBoardImageHandler(log_dir=tmp_path / "b")], 1 - LABEL, [(IMAGE, LABEL)])
    assert len(pictures(tmp_path / "a")) == 4
    np.testing.assert_equal(pictures(tmp_path / "a"), pictures(tmp_path / "b"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": ["overlays"]}, "views must be one of input, .* not 'overlays'"),
        ({"drawing": {"colour": 1}}, "a key of drawing must be .* not 'colour'"),
        ({"drawing": {"window": "soft"}}, "not 'soft'"),
        ({"class_names": "liver"}, "list of names, not 'liver'"),
        ({"output_transform": 3}, "a function, a key or a list of keys, not 3"),
    ],
)
def test_a_wrong_option_is_refused_at_once(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        TensorBoardImageHandler(log_dir=tmp_path, **options)


def test_a_prediction_of_another_size_is_not_laid_over_the_image(tmp_path):
    with pytest.warns(UserWarning, match=r"prediction has shape \(4, 7, 8\) and the image \(6, 7, 8\)") as caught:
        run([TensorBoardImageHandler(log_dir=tmp_path)], LABEL[:, :, 1:-1], [(IMAGE, LABEL)], epochs=2)
    assert len(caught) == 1
    assert list(steps(tmp_path)) == ["input_0_HWD/image", "input_1_HWD/image", "output_HWD/image"]


def test_the_loop_goes_on_while_a_copy_is_drawn(tmp_path, gate):
    image, seen = torch.tensor(IMAGE), []
    engine = Engine(lambda engine, batch: None)
    TensorBoardImageHandler(log_dir=tmp_path / "a").attach(engine)
    engine.add_event_handler(Events.ITERATION_STARTED, lambda: seen.append(gate()))

    @engine.on(Events.EPOCH_COMPLETED)
    def overwrite():
        image.zero_()
        seen.append(steps(tmp_path / "a"))
        seen[0].set()

    engine.run([image])
    run([TensorBoardImageHandler(log_dir=tmp_path / "b")], None, [IMAGE])
    assert seen[1] == {}
    np.testing.assert_equal(pictures(tmp_path / "a"), pictures(tmp_path / "b"))


def test_an_evaluator_inside_a_trainer_does_not_wait_for_its_pictures(tmp_path, gate):
    trainer, evaluator, seen = Engine(lambda engine, batch: None), Engine(lambda engine, batch: None), []
    TensorBoardStatsHandler(log_dir=tmp_path).attach(trainer)
    TensorBoardImageHandler(log_dir=tmp_path, views="overlay").attach(evaluator)

    @trainer.on(Events.EPOCH_COMPLETED)
    def validate():
        opened = gate()
        evaluator.run([IMAGE])
        seen.append(steps(tmp_path))
        opened.set()

    trainer.run([0])
    assert [*seen, steps(tmp_path)] == [{}, {"overlay": [1]}]


def test_the_queue_is_bounded_and_drops_nothing(tmp_path):
    engine, waiting = Engine(lambda engine, batch: None), []
    TensorBoardImageHandler(log_dir=tmp_path, epoch_level=False, views="overlay").attach(engine)
    engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: waiting.append(len(drawing_thread._jobs)))
    engine.run([IMAGE[..., 0]] * 20)
    assert max(waiting) <= MOST_JOBS
    assert steps(tmp_path) == {"overlay": list(range(1, 21))}


@pytest.mark.parametrize("other", [None, "before", "after", "swallows"])
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_all_is_on_disk_when_the_run_raises_and_the_exception_keeps_its_course(tmp_path, gate, other, error):
    def step(engine, batch):
        if engine.state.iteration == 1:
            engine.state.opened = gate()
        if engine.state.iteration == 3:
            threading.Timer(0.05, engine.state.opened.set).start()
            raise error("bad scan")

    engine, heard = Engine(step), []
    if other == "before":
        monai.handlers.StatsHandler(iteration_log=False).attach(engine)
    TensorBoardImageHandler(log_dir=tmp_path, epoch_level=False, views="overlay").attach(engine)
    if other in ("after", "swallows"):
        engine.add_event_handler(Events.EXCEPTION_RAISED, lambda engine, error: heard.append(str(error)))
    if other == "after":
        monai.handlers.StatsHandler(iteration_log=False).attach(engine)
    if other == "swallows":
        engine.run([IMAGE] * 3)
    else:
        with pytest.raises(error, match="bad scan"):
            engine.run([IMAGE] * 3)
    assert steps(tmp_path) == {"overlay": [1, 2]}
    assert bool(heard) == (other in ("after", "swallows"))


@pytest.mark.parametrize("stop", [Engine.interrupt, lambda engine: engine.terminate(skip_completed=True)])
def test_all_is_on_disk_when_the_run_is_cut_short(tmp_path, stop):
    if stop is not Engine.interrupt and "skip_completed" not in inspect.signature(Engine.terminate).parameters:
        pytest.skip("this ignite always completes a run")
    engine = Engine(lambda engine, batch: stop(engine))
    TensorBoardImageHandler(log_dir=tmp_path, epoch_level=False, views="overlay").attach(engine)
    engine.run([IMAGE] * 3)
    assert steps(tmp_path) == {"overlay": [1]}


def test_a_label_that_is_aligned_only_through_its_affine_costs_a_warning(tmp_path):
    flipped = np.diag([-2.0, 2, 2, 1])
    flipped[0, 3] = 10
    image = MetaTensor(IMAGE[0], affine=np.diag([2.0, 2, 2, 1]), meta={"filename_or_obj": "t1.nii"})
    batch = [{"image": image, "label": MetaTensor(LABEL[0, :, ::-1].copy(), affine=flipped)}]
    with pytest.warns(UserWarning, match=r"the image and the label of t1.nii have different affines") as caught:
        run([TensorBoardImageHandler(log_dir=tmp_path, views="overlay")], None, [batch], epochs=2)
    assert len(caught) == 1
    assert count_of(pictures(tmp_path)["overlay"], (230, 159, 0)) > 100


def test_of_stacked_heads_the_first_is_drawn(tmp_path):
    head = np.concatenate([1 - LABEL, LABEL], axis=1)
    for name, output in (("a", head), ("b", np.stack([head, 9 * (1 - head)], axis=1))):
        run([TensorBoardImageHandler(log_dir=tmp_path / name)], output, [(IMAGE, LABEL)])
    np.testing.assert_equal(pictures(tmp_path / "a"), pictures(tmp_path / "b"))
