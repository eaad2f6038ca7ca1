"""What test_limits.py runs in a process of its own, under a cap on memory. Each case prints its refusal."""

import gzip
import json
import resource
import signal
import struct
import sys
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import openpyxl
import psutil
import torch

from monai_ext import transforms
from monai_ext.io import read_scan
from monai_ext.models.config import read_config
from tests.cohort.reading import unlabelled_samples

NIFTI = nib.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.eye(4)).to_bytes()
ZEROS = gzip.compress(bytes(2**24)) * 256  # 4 GiB.
SAMPLE = {"image": torch.ones(1, 4, 4, 4)}
HUGE = (4000, 4000, 4000)


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def padded():
    with open(written("padded.nii.gz", gzip.compress(NIFTI)), "ab") as file:
        file.truncate(2**32)
    return file.name


def npz():
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("test_images.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (2, *HUGE)})
    return "a.npz"


def sheet(*cells, value="x"):
    book = openpyxl.Workbook()
    book.active.append(["image"])
    for cell in cells:
        book.active[cell] = value
        book.active[cell].number_format = "0.0"
    book.save("a.xlsx")
    return "a.xlsx"


def aliases(use="[{}]"):
    levels = (f"a{n}: &a{n} " + use.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 12))
    return written("a.yaml", "\n".join(["a0: &a0 {x: 1}", *levels]))


def cycle():
    (config := {}).update(network=config)
    return config


NRRD = b"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 4 4 4\nencoding: gzip\n\n"
CASES = {
    "npz": lambda: unlabelled_samples([npz()]),
    "aliases": lambda: read_config(aliases()),
    "merges": lambda: read_config(aliases("{{<<: [{}]}}")),
    "yaml cycle": lambda: read_config(written("a.yaml", "network: &a [*a]")),
    "mapping cycle": lambda: read_config(cycle()),
    "yaml levels": lambda: read_config(written("a.yaml", "network: " + "[" * 50_000 + "]" * 50_000)),
    "json levels": lambda: read_config(written("a.json", "[" * 50_000 + "]" * 50_000)),
    "some json levels": lambda: read_config(written("a.json", '{"network": ' + "[" * 500 + "]" * 500 + "}")),
    "last row": lambda: unlabelled_samples([sheet("A1048576")]),
    "last column": lambda: unlabelled_samples([sheet("XFD2")]),
    "formatted last column": lambda: unlabelled_samples([sheet(*(f"XFD{n}" for n in range(1, 5000)), value=None)]),
    "zeros in the stream": lambda: read_scan(written("a.nii.gz", gzip.compress(NIFTI) + ZEROS)),
    "zeros after the stream": lambda: read_scan(padded()),
    "zeros in nrrd": lambda: read_scan(written("a.nrrd", NRRD + ZEROS)),
    "mgz": lambda: read_scan(written("a.mgz", gzip.compress(struct.pack(">6i", 1, 1500, 1500, 1500, 1, 0)) + ZEROS)),
    "wrap": lambda: transforms.SpatialPadd("image", HUGE, mode="wrap")(SAMPLE),
    "symmetric array": lambda: transforms.BorderPad(4000, mode="symmetric")(SAMPLE["image"]),
    "margin": lambda: transforms.CropForegroundd("image", "image", margin=4000, mode="wrap")(SAMPLE),
    "zoom": lambda: transforms.Zoomd("image", 1000, padding_mode="wrap")(SAMPLE),
    "cache_grid": lambda: transforms.RandAffined("image", HUGE, cache_grid=True)(SAMPLE),
    "cache_grid array": lambda: transforms.RandAffine(spatial_size=HUGE, cache_grid=True)(SAMPLE["image"]),
}

if __name__ == "__main__":
    most = psutil.Process().memory_info().vms + 2**30
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    signal.signal(signal.SIGPROF, lambda *_: sys.exit("past 5 seconds"))
    found = {}
    for name, case in CASES.items():
        signal.setitimer(signal.ITIMER_PROF, 5)  # Its own time, however busy the machine is.
        try:
            found[name] = repr(case())[:200]
        except BaseException as error:
            found[name] = f"{type(error).__name__}: {error}"
    print(json.dumps(found))
