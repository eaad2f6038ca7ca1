"""What the first call in a process costs, imports aside."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import header, row

FIRST_CALL = """
import time, warnings
warnings.simplefilter("ignore")
import monai_ext.transforms as t
from benchmarks.harness import KEYS, MODES, noise
sample = noise((32, 32, 32))
transform = t.{}
start = time.perf_counter()
transform(sample)
print(time.perf_counter() - start)
"""
CALLS = [
    "RandAffined(KEYS, prob=1, rotate_range=0.3, mode=MODES)",
    "Spacingd(KEYS, 1.3, mode=MODES)",
    "Rand3DElasticd(KEYS, (2, 3), (10, 20), prob=1, mode=MODES)",
    "RandWarpd(KEYS, label_keys='label', rotate_range=0.3, mode='cubic', label_mode='vote')",
]


def first_call(call: str, cache: str) -> float:
    command = [sys.executable, "-c", FIRST_CALL.format(call)]
    return float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}))


def run() -> None:
    header("First call, image and mask", "Compiling (s)", "From the cache (s)", "Target")
    for call in CALLS:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = first_call(call, cache), first_call(call, cache)
        row(
            call.split("(")[0],
            f"{cold:.1f}",
            f"{warm:.2f}",
            "10 and 1" + ("" if cold < 10 and warm < 1 else ", MISSED"),
        )
