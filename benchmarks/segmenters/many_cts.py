"""The memory of training on many CTs of 512×512×300, and how much of a step's time goes to waiting for patches."""

import json
from pathlib import Path

import nibabel
import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.harness import header
from benchmarks.segmenters.runs import report, trained, write_table

SLICES, STEPS = 300, 100
TYPES = {"image": (np.dtype("<i2"), "MET_SHORT"), "label": (np.dtype("u1"), "MET_UCHAR")}


def write_cohort(ct: dict, count: int, folder: Path) -> Path:
    """Each scan is a MetaImage header that starts one slice further into a shared file, so that 500 take 0.6 GB.

    Every slice has noise of its own, and so no two scans have equal voxels.
    """
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for key, (dtype, element) in TYPES.items():
        source = nibabel.load(ct[key])
        voxels = np.asarray(source.dataobj)
        width, height, depth = voxels.shape
        with (folder / f"{key}.raw").open("wb") as file:
            for number in range(SLICES + count - 1):
                noise = random.integers(-3, 4, (height, width)) if key == "image" else 0
                file.write((voxels[..., number % depth].T + noise).astype(dtype).tobytes())
        for number in range(count):
            fields = {
                "NDims": 3,
                "DimSize": f"{width} {height} {SLICES}",
                "ElementSpacing": " ".join(map(str, source.header.get_zooms())),
                "TransformMatrix": "1 0 0 0 1 0 0 0 1",
                "ElementByteOrderMSB": False,
                "ElementType": element,
                "HeaderSize": number * width * height * dtype.itemsize,
                "ElementDataFile": f"{key}.raw",
            }
            (folder / f"{key}_{number:04}.mhd").write_text("".join(f"{k} = {v}\n" for k, v in fields.items()))
    rows = [[f"{key}_{number:04}.mhd" for key in TYPES] for number in range(count)]
    return write_table(folder / "cohort.csv", list(TYPES), rows)


def waiting_share(logs: Path) -> float:
    """Each logged share counts by the time that its steps took."""
    events = EventAccumulator(str(logs)).Reload()
    shares, rates = (events.Scalars(f"throughput/{name}") for name in ("data_wait_share", "samples_per_second"))
    times = np.diff([0, *(rate.step for rate in rates)]) / [rate.value for rate in rates]
    return float(np.average([share.value for share in shares], weights=times))


def run(scans, count: int, work: Path) -> None:
    folder = work / f"cts_{count}"
    table, config = write_cohort(scans.ct, count, folder / "scans"), folder / "config.json"
    config.write_text(json.dumps({"training": {"epochs": 1, "steps_per_epoch": STEPS}}))
    header("Run", "Seconds", "Peak memory (GB)", "Without mapped files (GB)", "Waiting for patches")
    cost = trained(table, folder, "--config", config)
    figures = f"{cost['seconds']:.0f}", f"{cost['peak']:.2f}", f"{cost['unmapped']:.2f}"
    report(work, f"{count} CTs, {STEPS} steps", *figures, f"{waiting_share(folder / 'model.run/logs/train'):.1%}")
    print("\nThe scans are uncompressed and share one file, so the first read of real scans takes longer.")
