"""Control groups as the kernel's documentation lays them out, in versions 1 and 2."""

import pytest
import torch

from monai_ext import resources
from monai_ext.jobs.threads import torch_threads, usable_cores

GIB = 2**30
LAYOUTS = {
    "container": ("0::/", {"memory.max": GIB}),
    "scheduler": ("0::/job/step", {"job/memory.max": GIB, "job/step/memory.max": "max"}),
    "version 1": ("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/", {"memory/memory.limit_in_bytes": GIB}),
}
UNLIMITED = [
    ("0::/", {"memory.max": "max"}),
    ("2:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}),
    (None, {}),
]


@pytest.fixture
def confine(tmp_path, monkeypatch):
    def confine(membership, files):
        for name, content in (files | ({"membership": membership} if membership else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    return confine


@pytest.mark.parametrize("layout", LAYOUTS)
def test_budgets_stay_within_the_limits(confine, layout):
    confine(*LAYOUTS[layout])
    assert [resources.within_memory(size, 1 / 4) for size in (2 * GIB, 5)] == [GIB // 4, 5]


@pytest.mark.parametrize(("membership", "files"), UNLIMITED)
def test_no_limit_changes_nothing(confine, membership, files):
    confine(membership, files)
    assert resources.within_memory(GIB, 1 / 4) == GIB


def test_threads_stay_within_the_quota(monkeypatch):
    monkeypatch.setattr("monai_ext.jobs.threads.usable_cpus", lambda: 2)
    with torch_threads(8):
        assert (torch.get_num_threads(), usable_cores()) == (8, 2)
