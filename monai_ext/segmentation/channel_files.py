"""Whether each case has a file for each channel of a model, as far as names and headers tell."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import NUMBERED_CHANNEL, case_name
from monai_ext.errors import InputError
from monai_ext.io.images.formats import NIFTI, format_of
from monai_ext.io.images.nifti import read_header
from monai_ext.wording import counted


def check_channel_files(samples: Sequence[Sample], channels: int) -> None:
    """For such a model ``_0001`` beside ``_0000`` is a second channel, whose mask would mean nothing."""
    firsts: dict[tuple[Path, str], Path] = {}
    for sample in samples:
        if not isinstance(source := sample.source, Path):
            continue
        files = [source, *sample.channels]
        if len(files) > channels or (len(files) < channels and _channels_in(files) < channels):
            names = ", ".join(map(str, files))
            raise InputError(
                f"{names}: the model takes {counted(channels, 'channel')}, as files from _0000 on or as columns"
            )
        if channels == 1 and not sample.where and (numbered := NUMBERED_CHANNEL.fullmatch(case_name(source))):
            if numbered[2] == "0000":
                firsts[source.parent, numbered[1]] = source
            elif first := firsts.get((source.parent, numbered[1])):
                raise InputError(
                    f"{source} is named as a further channel of {first.name}, and the model takes one; "
                    "if they are separate scans, list them in a table"
                )


def check_some_case_fits(samples: Sequence[Sample], channels: int) -> None:
    """One case with other channels fails alone. If all have too few or too many, the job is not worth starting."""
    cases = ([sample.source, *sample.channels] if isinstance(sample.source, Path) else [] for sample in samples)
    if samples and not any(not files or _channels_in(files) in (channels, math.inf) for files in cases):
        raise InputError(
            f"{samples[0].name}: the model takes {channels} channels, which no case has; "
            "give them as columns, as files from _0000 on or as one 4D file"
        )


def _channels_in(files: Sequence[Path]) -> float:
    with suppress(Exception):  # Reading the scan will name what is wrong with its header.
        if all(format_of(path) == NIFTI for path in files):
            return sum(math.prod(read_header(path).get_data_shape()[3:]) for path in files)
    return math.inf
