import csv
import multiprocessing
import os
import shutil
import signal

import monai.handlers
import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events, create_supervised_evaluator
from monai.data import CSVSaver, DataLoader, DistributedSampler, MetaTensor
from monai.engines import SupervisedEvaluator
from torch.utils.data import IterableDataset

from monai_ext.errors import InputError
from monai_ext.handlers import ClassificationSaver, PredictionTable, from_engine
from tests.handlers.support import evaluator, network, run, scans
from tests.versions import unless_older_monai

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def rows(folder, name="predictions.csv", delimiter=","):
    with open(folder / name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


def named(*names):
    return {"filename_or_obj": list(names)}


def counting_engine(saver):
    engine = Engine(lambda engine, batch: [engine.state.iteration])
    saver.attach(engine)
    return engine


def counted(count):
    return [[str(number), f"{number + 1}.0"] for number in range(count)]


@pytest.mark.parametrize("seed", range(12))
def test_random_settings_give_monais_bytes(tmp_path, seed):
    random = np.random.default_rng(seed)
    shape = [(), (1,), (3,), (2, 2)][seed % 4]
    dtype = [torch.float32, torch.float64, torch.int64][seed % 3]
    outputs = torch.tensor(random.normal(size=(2, *shape)) * 10.0 ** random.integers(-9, 18)).to(dtype)
    batches = [named(f"/data/é {batch}.nii", f"b{batch}") for batch in range(3)]
    options = {"delimiter": str(random.choice([",", "\t", "; "])), "overwrite": bool(seed % 2)}
    savers = []
    for name, cls in (("monai.csv", monai.handlers.ClassificationSaver), ("ours.csv", ClassificationSaver)):
        if seed % 5:
            (tmp_path / name).write_text("earlier,1.0\n")
        own = CSVSaver(tmp_path, name, **options) if seed >= 8 else None
        savers.append(cls(str(tmp_path), name, saver=own, **options))
    run(savers, outputs if seed % 3 else list(outputs), batches, epochs=2)
    assert (tmp_path / "ours.csv").read_bytes() == (tmp_path / "monai.csv").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["monai.csv", "ours.csv"]


def expected_rows():
    net = network("classification")
    loader = DataLoader(scans("classification"), batch_size=2)
    scores = torch.cat([net(batch["image"].as_tensor()) for batch in loader])
    return [[f"scan{number}.nii", *map(str, row)] for number, row in enumerate(scores.tolist())]


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"batch_transform": from_engine("image"), "output_transform": from_engine("pred")}]
)
def test_monais_evaluator(tmp_path, decollate, options):
    evaluator("classification", [ClassificationSaver(tmp_path, **options)], decollate=decollate).run()
    assert rows(tmp_path) == expected_rows()


@pytest.mark.parametrize("kind", ["ignite", "monai"])
def test_batches_that_are_pairs(tmp_path, kind):
    loader = DataLoader([(scan["image"], scan["label"]) for scan in scans("classification")], batch_size=2)
    net = network("classification")
    engine = create_supervised_evaluator(net) if kind == "ignite" else SupervisedEvaluator("cpu", loader, net)
    ClassificationSaver(tmp_path).attach(engine)
    engine.run(*[loader] * (kind == "ignite"))
    assert rows(tmp_path) == expected_rows()


@unless_older_monai("needs a length")
def test_a_dataset_of_unknown_length(tmp_path):
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(scans("classification"))

    loader = DataLoader(Stream(), batch_size=2)
    SupervisedEvaluator("cpu", loader, network("classification"), val_handlers=[ClassificationSaver(tmp_path)]).run()
    assert rows(tmp_path) == expected_rows()


@pytest.mark.parametrize("seed", range(4))
def test_awkward_names_survive_a_csv_reader(tmp_path, seed):
    random = np.random.default_rng(seed)
    names = ["a" + "".join(random.choice(list(",;\"'\r\n\t é= \\"), 5)) for _ in range(50)]
    delimiter = ",;\t "[seed]
    run([ClassificationSaver(tmp_path, delimiter=delimiter)], np.ones((50, 2)), [named(*names)])
    assert rows(tmp_path, delimiter=delimiter) == [[name, "1.0", "1.0"] for name in names]


def test_a_formula_stays_text_and_a_negative_number_stays_a_number(tmp_path):
    run([ClassificationSaver(tmp_path)], [-1e-9, -2], [named("=1+1", "@a")])
    assert rows(tmp_path) == [["'=1+1", "-1e-09"], ["'@a", "-2.0"]]


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        (named("a", "a", "b"), ["a", "a", "b"]),
        ({"image": torch.ones(3, 1)}, ["0", "1", "2"]),
        ([{}, {"filename_or_obj": "b"}, {"image": MetaTensor([1.0])}], ["0", "b", "2"]),
        ({"image": torch.ones(3), "image_meta_dict": named(*"abc")}, ["a", "b", "c"]),
        ({"filename_or_obj": torch.tensor([7, 8, 9])}, ["7", "8", "9"]),
        (["a", "b", "c"], ["a", "b", "c"]),
    ],
)
@pytest.mark.parametrize("own_saver", [False, True])
def test_every_sample_gets_a_row(tmp_path, batch, expected, own_saver):
    saver = ClassificationSaver(saver=CSVSaver(tmp_path)) if own_saver else ClassificationSaver(tmp_path)
    run([saver], torch.arange(3).bfloat16(), [batch])
    assert rows(tmp_path) == [[name, f"{number}.0"] for number, name in enumerate(expected)]


def test_too_few_names_cost_a_warning_and_no_row(tmp_path):
    with pytest.warns(UserWarning, match="has 1 names for 2 predictions"):
        run([ClassificationSaver(tmp_path)], [1, 2], [named("a")])
    assert rows(tmp_path) == [["a", "1.0"], ["1", "2.0"]]


@pytest.mark.parametrize(("output", "message"), [(None, "finds no predictions"), (["cat"], "'cat' is not made of")])
def test_an_output_that_cannot_be_saved_costs_one_warning(tmp_path, output, message):
    with pytest.warns(UserWarning, match=message) as caught:
        engine = run([ClassificationSaver(tmp_path)], output)
    assert len(caught) == 1
    assert engine.state.iteration == 2


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(("size", "ranks", "batch_size"), [(5, 2, 2), (7, 3, 1), (2, 5, 4), (6, 2, 2), (10, 4, 3)])
def test_only_a_distributed_samplers_padding_is_dropped(tmp_path, size, ranks, batch_size, copies):
    found = []
    for rank in range(ranks):
        sampler = DistributedSampler(range(size), num_replicas=ranks, rank=rank)
        engine = Engine(lambda engine, batch: batch.repeat_interleave(copies))
        ClassificationSaver(tmp_path).attach(engine)
        engine.add_event_handler(Events.EPOCH_STARTED, lambda _, sampler=sampler: sampler.set_epoch(3))
        engine.run(DataLoader(range(size), batch_size=batch_size, sampler=sampler))
        found += rows(tmp_path)
    assert sorted(found) == sorted([[str(index), f"{index}.0"] for index in range(size)] * copies)


def test_terminate_keeps_the_finished_rows(tmp_path):
    engine = counting_engine(ClassificationSaver(tmp_path))
    engine.add_event_handler(Events.ITERATION_COMPLETED(once=90), lambda: engine.terminate())
    engine.run(range(100))
    assert rows(tmp_path) == counted(90)


@pytest.mark.parametrize("ending", [lambda: 1 / 0, Engine.terminate])
def test_an_earlier_file_is_kept_until_the_new_one_is_whole(tmp_path, ending):
    (tmp_path / "predictions.csv").write_text("earlier,1.0\n")
    engine = counting_engine(ClassificationSaver(tmp_path))
    engine.add_event_handler(Events.ITERATION_COMPLETED(once=2), ending)
    with (
        pytest.warns(UserWarning, match="cut short") if ending is Engine.terminate else pytest.raises(ZeroDivisionError)
    ):
        engine.run(range(5))
    assert rows(tmp_path) == [["earlier", "1.0"]]
    assert (tmp_path / "predictions.csv.partial").read_text() == "0,1.0\n1,2.0\n"
    counting_engine(ClassificationSaver(tmp_path)).run(range(5))
    assert rows(tmp_path) == counted(5)
    assert [path.name for path in tmp_path.iterdir()] == ["predictions.csv"]


def test_a_kill_keeps_the_finished_rows(tmp_path):
    engine = counting_engine(ClassificationSaver(tmp_path))
    engine.add_event_handler(Events.ITERATION_STARTED(once=91), lambda: os.kill(os.getpid(), signal.SIGKILL))
    process = multiprocessing.get_context("fork").Process(target=engine.run, args=(range(100),))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert rows(tmp_path) == counted(90)


def test_appending_starts_on_a_new_line(tmp_path):
    (tmp_path / "predictions.csv").write_text("earlier,1.0")
    counting_engine(ClassificationSaver(tmp_path, overwrite=False)).run(range(2))
    assert rows(tmp_path) == [["earlier", "1.0"], *counted(2)]


@pytest.mark.parametrize("mended", [True, False])
def test_a_folder_that_fails_loses_no_row_in_silence(tmp_path, mended):
    folder = tmp_path / "out"
    engine = counting_engine(ClassificationSaver(folder))

    @engine.on(Events.ITERATION_STARTED(once=3))
    def spoil():
        shutil.rmtree(folder)
        folder.touch()

    if mended:
        engine.add_event_handler(Events.ITERATION_STARTED(once=5), lambda: folder.unlink())
        with pytest.warns(UserWarning, match=r"cannot write .*predictions.csv for now"):
            engine.run(range(6))
        assert rows(folder) == counted(6)
    else:
        with pytest.warns(UserWarning, match="for now"), pytest.raises(FileExistsError, match="out"):
            engine.run(range(6))
    assert engine.state.iteration == 6


@pytest.mark.parametrize("event", [Events.ITERATION_COMPLETED(once=2), Events.EPOCH_COMPLETED])
def test_another_kind_of_saver_is_called_once_as_monai_calls_it(event):
    calls = []

    class Recorder:
        def save_batch(self, data, meta):
            calls.append((data.tolist(), meta))

        def finalize(self):
            calls.append("finalize")

    engine = counting_engine(ClassificationSaver(saver=Recorder()))
    engine.add_event_handler(event, lambda: engine.terminate())
    engine.run([named("a"), named("b")])
    assert calls == [([1, 2], named("a", "b")), "finalize"]


def test_a_rank_that_does_not_exist_is_named(tmp_path):
    with pytest.raises(InputError, match="save_rank is 2, but the last rank is 0"):
        run([ClassificationSaver(tmp_path, save_rank=2)], [1])


def test_a_table_names_the_output_that_has_no_prediction(tmp_path):
    with pytest.raises(InputError, match=r"output for a\.nii has neither 'pred' nor 'error', only \['image', 'y'\]"):
        run([PredictionTable(tmp_path / "table.csv", ["a", "b"])], [{"image": "a.nii", "y": torch.ones(2)}])
