"""Which case `TensorBoardVolumeHandler` and `monitor` log, and what they log of it."""

import threading

import numpy as np
import pytest
import torch
from ignite.engine import Engine
from monai.data import DataLoader, MetaTensor
from torch.utils.tensorboard import SummaryWriter

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.handlers import TensorBoardVolumeHandler, ValidationHandler, monitor
from monai_ext.handlers._cases import case as case_module
from monai_ext.visualize import add_volume
from tests.handlers.support import evaluator, run, scans, trainer
from tests.viewer.records import decode, logged

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def names(folder):
    return {key: decode(record)[0]["name"] for key, record in logged(folder).items()}


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize(("case", "number"), [(0, 0), (1, 1), (2, 2), ("scan1.nii", 1)])
def test_the_chosen_case_is_logged_with_its_own_label_and_prediction(tmp_path, decollate, case, number):
    handler = registry.build({"_target_": "TensorBoardVolumeHandler", "log_dir": str(tmp_path), "case": case})
    engine = evaluator("segmentation", [handler], decollate=decollate)
    engine.run()
    scan = scans("segmentation")[number]
    header, layers = decode(logged(tmp_path)["volume", 1])
    assert header["name"] == f"scan{number}.nii"
    np.testing.assert_allclose(layers["Image"]["voxels"], scan["image"][0], atol=1e-3)
    np.testing.assert_array_equal(layers["label"]["voxels"], scan["label"])
    np.testing.assert_array_equal(layers["prediction"]["voxels"], engine.network(scan["image"]).argmax(0))


def test_the_case_stays_the_same_under_shuffling_and_has_a_stand_in_when_absent(tmp_path):
    engine, cases = Engine(lambda engine, batch: None), scans("segmentation")
    TensorBoardVolumeHandler(log_dir=tmp_path).attach(engine)
    for order in ([1, 0, 2], [2, 0, 1], [2, 0], [0, 1]):
        engine.state.max_epochs = None
        engine.run(
            DataLoader([cases[number] for number in order], batch_size=2),
            max_epochs=1,
            epoch_length=-(-len(order) // 2),
        )
    assert list(names(tmp_path).values()) == ["scan1.nii", "scan1.nii", "scan2.nii", "scan1.nii"]


def test_the_loop_only_copies(tmp_path, monkeypatch):
    affine, threads = np.diag([-2.0, 1, 3, 1]), []
    image = MetaTensor(torch.arange(24.0).reshape(1, 1, 2, 3, 4), affine=affine)
    output = {"pred": torch.zeros(1, 1, 2, 3, 4), "cam": torch.ones(1, 1, 1, 1, 2)}
    encode = case_module.volume_record

    def watched(*arguments, **options):
        threads.append(threading.current_thread())
        return encode(*arguments, **options)

    def step(engine, batch):
        if engine.state.iteration == 4:
            image.zero_()
        return output

    monkeypatch.setattr(case_module, "volume_record", watched)
    engine = Engine(step)
    TensorBoardVolumeHandler(log_dir=tmp_path, heatmap="cam", interval=2, drawing={"window": "brain"}).attach(engine)
    engine.run([{"image": image}] * 2, max_epochs=3)
    ((key, record),) = logged(tmp_path).items()
    header, layers = decode(record)
    assert (key, header["extent"], layers["Image"]["window"]) == (("volume", 2), [4, 3, 12], [0, 80])
    assert layers["Image"]["voxels"].tolist() == np.arange(24).reshape(2, 3, 4)[::-1].tolist()
    assert layers["heatmap"]["voxels"].tolist() == [[[1, 1]]]
    assert threading.current_thread() not in threads != []


def test_a_continuous_output_is_no_segmentation(tmp_path):
    image, target, output = torch.rand(3, 1, 1, 8, 8, 8, generator=torch.Generator().manual_seed(0))
    for tag, batch in (("paired", (image, target)), ("alone", {"image": image})):
        run([TensorBoardVolumeHandler(log_dir=tmp_path, tag=tag)], output, [batch])
    for tag, name in (("paired", "Prediction"), ("alone", "heatmap")):
        np.testing.assert_allclose(decode(logged(tmp_path)[tag, 1])[1][name]["voxels"], output[0, 0], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"case": "can1.nii"}, (6, 7, 8), "finds no 3D image for case 'can1.nii' among 3"),
        ({"case": 3}, (6, 7, 8), "finds no 3D image for case 3 among 3"),
        ({}, (6, 7), "finds no 3D image for case 0 among 2"),
    ],
)
def test_a_case_that_is_not_there_costs_one_warning(tmp_path, options, shape, message):
    with pytest.warns(UserWarning, match=message) as caught:
        run(
            [TensorBoardVolumeHandler(log_dir=tmp_path, **options)], None, DataLoader(scans("", shape), batch_size=2), 2
        )
    assert (len(caught), logged(tmp_path)) == (1, {})


def test_the_finest_of_stacked_heads_is_the_prediction(tmp_path):
    heads = torch.randn(1, 2, 3, 4, 4, 4, generator=torch.Generator().manual_seed(0))
    run([TensorBoardVolumeHandler(log_dir=tmp_path)], heads, [(torch.ones(1, 1, 4, 4, 4),) * 2])
    voxels = decode(logged(tmp_path)["volume", 1])[1]["prediction"]["voxels"]
    np.testing.assert_array_equal(voxels, heads[0, 0].argmax(0))


@pytest.mark.parametrize(
    ("shape", "message"), [((5, 6), r"a volume, not of shape \(5, 6\)"), ((2, 4, 4, 4), "of one channel, not of shape")]
)
def test_a_heat_map_of_the_wrong_shape_is_named_and_the_rest_is_logged(tmp_path, shape, message):
    handler = TensorBoardVolumeHandler(log_dir=tmp_path, heatmap="cam")
    with pytest.warns(UserWarning, match=f"a heat map must be {message}"):
        run([handler], {"pred": torch.ones(1, 2), "cam": torch.ones(1, *shape)}, [torch.ones(1, 1, 4, 4, 4)])
    assert decode(logged(tmp_path)["volume", 1])[1].keys() == {"Image"}


def test_wrong_arguments_are_named(tmp_path):
    with pytest.raises(InputError, match="case must be a whole number of at least 0, not -1"):
        TensorBoardVolumeHandler(log_dir=tmp_path, case=-1)
    with pytest.raises(InputError, match=r"max_bytes must be a whole number of at least 50000, not 2\.5"):
        TensorBoardVolumeHandler(log_dir=tmp_path, max_bytes=2.5)


def monitored(folder, shape, **options):
    validation = evaluator("segmentation", [], shape)
    training = trainer("segmentation", [ValidationHandler(2, validation)], shape, epochs=4)
    handlers = monitor(training, validation, log_dir=folder, console=False, **options)
    training.run()
    return handlers


def test_monitor_logs_a_fixed_case_and_the_worst_in_the_trainers_epochs(tmp_path):
    worst = monitored(tmp_path, (6, 7, 8))["worst_cases"].cases
    expected = {f"worst/{rank}/volume": f"{name}   Dice {dice:.3f}" for rank, (name, dice) in enumerate(worst, 1)}
    expected["volume"] = "scan0.nii"
    assert len(expected) == 4
    assert names(tmp_path / "val") == {(tag, step): name for tag, name in expected.items() for step in (2, 4)}


@pytest.mark.parametrize(("shape", "volumes"), [((6, 7), True), ((6, 7, 8), False)])
def test_monitor_logs_none_in_2d_or_when_told(tmp_path, shape, volumes):
    assert len(monitored(tmp_path, shape, volumes=volumes)["worst_cases"].cases) == 3
    assert logged(tmp_path / "val") == {}


@pytest.mark.parametrize("new_style", [False, True])
def test_a_volume_under_a_scalars_tag_costs_neither_its_point(tmp_path, new_style):
    with SummaryWriter(str(tmp_path)) as writer:
        add_volume(writer, "case", np.ones((4, 4, 4)), 0)
        writer.add_scalar("dice", 0.5, 0, new_style=new_style)
        with pytest.warns(UserWarning, match="a scalar has the tag 'dice', so the volume goes under 'dice/volume'"):
            add_volume(writer, "dice", np.ones((4, 4, 4)), 0)
        add_volume(writer, "dice", np.ones((4, 4, 4)), 1)
    assert set(logged(tmp_path)) == {("case", 0), ("dice/volume", 0), ("dice/volume", 1)}
