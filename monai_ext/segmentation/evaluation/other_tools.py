"""A folder of masks that another tool has made."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from monai_ext.cohort.masked import case_name
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import scans_in
from monai_ext.errors import InputError
from monai_ext.io.images.scans import read_scan
from monai_ext.kernels.regions import StrayValue, boxes_of
from monai_ext.segmentation.grids import MOST_CLASSES
from monai_ext.segmentation.mask_files import distinct_stems

_POSTFIX = re.compile(r"[_.-][^\W\d_]+$")


def with_masks_from(folder: Path, samples: Sequence[Sample]) -> list[Sample]:
    """Give each sample the file that is named as its scan or its true mask is, perhaps with a word such as ``_seg``."""
    exact: dict[str, list[Path]] = {}
    loose: dict[str, list[Path]] = {}
    for path in scans_in(folder):
        exact.setdefault(case_name(path), []).append(path)
        loose.setdefault(_POSTFIX.sub("", case_name(path)), []).append(path)
    stems = distinct_stems(samples)
    truths = Counter(case_name(path) for path in {sample.masks[0] for sample in samples})
    owned, found = {*stems.values(), *truths}, []
    for sample in samples:
        names = [stems[sample], *(name for name in [case_name(sample.masks[0])] if truths[name] == 1)]
        choices = [exact.get(name, []) for name in names]
        choices += [[path for path in loose.get(name, []) if case_name(path) not in owned] for name in names]
        files = next(filter(None, choices), [])
        if len(files) > 1:
            raise InputError(f"the mask of {sample.name} could be {files[0]} or {files[1]}")
        if files and files[0].resolve() == sample.masks[0].resolve():
            raise InputError(f"{files[0]} would be scored against itself; name the folder of the predicted masks")
        found.append(replace(sample, masks=(*sample.masks, *files)))
    if all(len(sample.masks) < 2 for sample in found):
        raise InputError(
            f"{folder} is no model folder, and has no mask named after a scan, such as {stems[samples[0]]}"
        )
    return found


def values_in(masks: Iterable[Path]) -> dict[int, str]:
    """A class for each value that occurs. A file that is at fault is left for the job to name."""
    found = set()
    for path in masks:
        with suppress(InputError, StrayValue):
            found |= {value for value, box in enumerate(boxes_of(read_scan(path).numpy()[0], MOST_CLASSES)) if box}
    return {0: "background"} | {value: str(value) for value in sorted(found - {0}) or [1]}
