"""Control groups as the kernel's documentation lays them out, in versions 1 and 2."""

import pytest
import torch

from monai_ext import resources
from monai_ext.jobs.threads import torch_threads, usable_cores

GIB = 2**30
LAYOUTS = {
    "container": ("0::/", {"cpu.max": "150000 100000", "memory.max": GIB}),
    "scheduler": (
        "0::/job/step",
        {"job/cpu.max": "200000 100000", "job/memory.max": GIB, "job/step/cpu.max": "max 100000"},
    ),
    "version 1": (
        "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 200000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": GIB,
        },
    ),
}
UNLIMITED = [
    ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}),
    ("1:cpu:/\n2:memory:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}),
    (None, {}),
]


@pytest.fixture
def confine(tmp_path, monkeypatch):
    def confine(membership, files):
        for name, content in (files | ({"membership": membership} if membership else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        resources._most_cores.cache_clear()

    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    yield confine
    resources._most_cores.cache_clear()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_budgets_stay_within_the_limits(confine, layout):
    confine(*LAYOUTS[layout])
    assert [resources.within_memory(size, 1 / 4) for size in (2 * GIB, 5)] == [GIB // 4, 5]
    with torch_threads(8):
        assert (torch.get_num_threads(), usable_cores(), resources.within_cores(1)) == (8, 2, 1)


@pytest.mark.parametrize(("membership", "files"), UNLIMITED)
def test_no_limit_changes_nothing(confine, membership, files):
    confine(membership, files)
    assert (resources.within_cores(64), resources.within_memory(GIB, 1 / 4)) == (64, GIB)
