"""The benchmark of ``make gpu`` runs, and finds both libraries' results equal. Its times are not read."""

import pytest
import torch

from benchmarks import gpu
from tests.transforms.cases import quiet

pytestmark = quiet


def test_each_row_compares_equal_results(capsys):
    gpu.time_steps((20, 18, 16), rounds=2)
    gpu.time_recipes(["heavy"], (98, 97, 96), rounds=1, reads=1)
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if "× |" in line]
    assert [row[0] for row in rows] == [*gpu.STEPS, "heavy"]
    assert all(float(error) < 1e-3 and labels == "0" for *_, error, labels in rows), rows


def test_it_names_the_card_or_refuses(monkeypatch):
    assert gpu.describe_card().startswith(torch.cuda.get_device_name())
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        with pytest.raises(SystemExit, match="This needs a GPU, but torch"):
            gpu.main()
