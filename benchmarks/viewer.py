"""The Volumes tab: a change of slice in a real browser, TensorBoard's start, and the size of a record."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.harness import header, row
from monai_ext.handlers._board.event_file import DirectWriter
from monai_ext.visualize import add_volume
from tests.viewer.browser import CHROMIUM, Tab, chromium, tensorboard

WINDOW = {"width": 1920, "height": 1080}
LOAD_PLUGIN = """
import time
from tensorboard import default, program
from tensorboard.plugins.base_plugin import TBContext
start = time.perf_counter()
from monai_ext.viewer.plugin import VolumesPlugin
VolumesPlugin(TBContext()).get_plugin_apps()
print(time.perf_counter() - start)
"""
# The page draws in an animation frame, between the two that are asked for here. Reading a pixel and a size
# makes the browser finish its rasterising and layout inside the timed span.
SCROLL = """async (pane) => {
  const times = [];
  for (let turn = 0; turn < 45; turn++) {
    let start;
    requestAnimationFrame(() => (start = performance.now()));
    pane.dispatchEvent(new KeyboardEvent("keydown", { key: turn % 30 < 15 ? "ArrowUp" : "ArrowDown" }));
    await new Promise(requestAnimationFrame);
    pane.querySelector("canvas").getContext("2d").getImageData(0, 0, 1, 1);
    pane.getBoundingClientRect();
    times.push(performance.now() - start);
  }
  return times.slice(5);
}"""


def made_up_case(side: int) -> dict:
    """Nested shells with noise, and a prediction that is three voxels off."""
    x, y, z = ((axis / side - 0.5).astype(np.float32) for axis in np.indices((side,) * 3, sparse=True))
    radius = np.sqrt(x * x + y * y + z * z)
    label = (radius < 0.35).astype(np.uint8) + (radius < 0.2)
    image = np.cos(20 * radius) + 0.1 * np.random.default_rng(0).standard_normal(radius.shape, np.float32)
    return {"image": image, "label": label, "prediction": np.roll(label, 3, axis=0), "affine": np.eye(4)}


def against(value: float, target: float) -> str:
    return f"{target:g}" + ("" if value <= target else ", MISSED")


def record_sizes() -> None:
    header("Record of image, label and prediction", "Size (MB)", "Target", "CPU time (s)")
    for side in (128, 256):
        case = made_up_case(side)
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            add_volume(DirectWriter(folder), "case", step=0, **case)
            seconds = time.process_time() - start
            size = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6
        row(f"{side}³", f"{size:.2f}", against(size, 2), f"{seconds:.2f}")


def start_time() -> None:
    header("TensorBoard's start", "Added (s)", "Target")
    seconds = min(float(subprocess.check_output([sys.executable, "-c", LOAD_PLUGIN])) for _ in range(3))
    row("Loading the plugin", f"{seconds:.3f}", against(seconds, 0.2))


def slice_changes() -> None:
    case, tilted = made_up_case(256), np.eye(4)
    tilted[:3, :3] = Rotation.from_rotvec([0.2, 0.1, 0.3]).as_matrix()
    cases = {
        "With label and prediction": case,
        "With nested regions as channels": case
        | {key: [case[key] > 0, case[key] > 1] for key in ("label", "prediction")},
        "Oblique, and with a heat map": case | {"affine": tilted, "heatmap": np.random.default_rng(0).random((8,) * 3)},
    }
    header("Change of slice, 256³, slowest plane, 1920×1080", "Median (ms)", "95th percentile (ms)", "Target")
    with tempfile.TemporaryDirectory() as folder:
        writer = DirectWriter(folder)
        for tag, layers in cases.items():
            add_volume(writer, tag, step=0, max_bytes=40_000_000, **layers)  # Enough to keep every voxel.
        with tensorboard(folder) as address, chromium() as browser:
            tab = Tab(browser, address, alone=True, viewport=WINDOW)
            for tag in cases:
                tab.open(".", tag)
                median, late = max(
                    np.percentile(tab.pane(axis).evaluate(SCROLL), [50, 95]).tolist() for axis in range(3)
                )
                row(tag, f"{median:.1f}", f"{late:.1f}", against(median, 16))


def run() -> None:
    record_sizes()
    print()
    start_time()
    print()
    if CHROMIUM is None:
        print("The change of slice is not measured: there is no chromium on PATH.")
    else:
        slice_changes()


if __name__ == "__main__":
    run()
