import numpy as np
import pytest
import torch
from ignite.engine import Engine, create_supervised_evaluator
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedEvaluator

from monai_ext.errors import InputError
from monai_ext.handlers.prediction_table import PredictionTable
from tests.classification.scans_for_tests import probabilities, read_rows

LOGITS = torch.tensor([[0.0, 2.0], [1.0, -1.0], [3.0, 0.5]])
NAMES = ["a", "a", 'line\nbreak, "b"']


@pytest.mark.parametrize("decollate", [True, False])
def test_on_monais_evaluator(tmp_path, decollate):
    data = [{"image": MetaTensor(row, meta={"filename_or_obj": name})} for row, name in zip(LOGITS, NAMES, strict=True)]
    table = PredictionTable(tmp_path / "new" / "p.csv", ["=no", "yes"])
    loader = DataLoader(data, batch_size=2)
    SupervisedEvaluator("cpu", loader, torch.nn.Identity(), val_handlers=[table, table], decollate=decollate).run()

    rows = read_rows(tmp_path / "new" / "p.csv")
    assert [(row["image"], row["prediction"]) for row in rows] == list(zip(NAMES, ["yes", "'=no", "'=no"], strict=True))
    np.testing.assert_allclose(probabilities(tmp_path / "new" / "p.csv"), LOGITS.softmax(1), atol=1e-7)


def test_on_ignites_evaluator_rows_are_numbered_and_a_second_run_starts_anew(tmp_path):
    engine = create_supervised_evaluator(torch.nn.Softmax(1), output_transform=lambda x, y, pred: (pred, y))
    PredictionTable(tmp_path / "p.csv", "ab", logits=False).attach(engine)
    for _ in range(2):
        engine.run([(LOGITS[:2], torch.zeros(2)), (LOGITS[2:], torch.zeros(1))])
    assert [row["image"] for row in read_rows(tmp_path / "p.csv")] == ["0", "1", "2"]
    np.testing.assert_array_equal(probabilities(tmp_path / "p.csv"), LOGITS.softmax(1))


def test_nan_is_an_error_row_and_an_exception_keeps_the_rows(tmp_path):
    engine = Engine(lambda _, batch: {"scores": batch})
    PredictionTable(tmp_path / "p.csv", "ab", output_transform=lambda output: output["scores"]).attach(engine)
    with pytest.raises(InputError, match="a prediction has 3 values, but there are 2 classes"):
        engine.run([LOGITS[:1], torch.full((1, 2), torch.nan), torch.zeros(1, 3)])
    rows = read_rows(tmp_path / "p.csv")
    assert [(row["prediction"], row["error"]) for row in rows] == [("b", ""), ("", "the prediction is not finite")]


def test_another_file_is_spared(tmp_path):
    (tmp_path / "p.csv").write_bytes(b"\xff mine")
    engine = Engine(lambda _, batch: batch)
    PredictionTable(tmp_path / "p.csv", "ab").attach(engine)
    with pytest.raises(InputError, match=r"p\.csv exists and is not a predictions table"):
        engine.run([LOGITS])
    assert (tmp_path / "p.csv").read_bytes() == b"\xff mine"


def test_an_earlier_table_is_kept_until_the_new_one_is_whole(tmp_path):
    def run(*batches):
        PredictionTable(tmp_path / "p.csv", "ab").attach(engine := Engine(lambda _, batch: batch))
        engine.run(batches)

    run(LOGITS)
    with pytest.raises(InputError, match="3 values"):
        run(LOGITS[:1], torch.zeros(1, 3))
    assert [len(read_rows(tmp_path / name)) for name in ("p.csv", "p.csv.partial")] == [3, 1]
    run(LOGITS[:2])
    assert [len(read_rows(path)) for path in tmp_path.iterdir()] == [2]
