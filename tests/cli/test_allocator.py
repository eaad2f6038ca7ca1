import platform
import subprocess
import sys

import pytest

STEPS = """
import resource, sys
from monai_ext.cli.allocator import keep_freed_memory

def step():
    return len([b"x" * (16 << 20) for _ in range(6)])

if sys.argv[1] == "kept":
    keep_freed_memory()
step()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(5):
    step()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_later_steps_touch_no_new_pages():
    plain, kept = (int(subprocess.check_output([sys.executable, "-c", STEPS, way])) for way in ("plain", "kept"))
    assert kept <= plain / 10
