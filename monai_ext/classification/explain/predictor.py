"""Predictions with the spread of their passes, and with Grad-CAM maps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai_ext.checks import check_not_file
from monai_ext.classification.explain.gradcam import check_traceable
from monai_ext.classification.explain.maps import explanation_of, map_files
from monai_ext.cohort.loading import without_name
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.models.pool import Pool
from monai_ext.tasks.predictor import Result, Row
from monai_ext.tasks.scan_predictor import PreparedImage, ScanPredictor

_MAPS = "Grad-CAM maps"


class ExplainingPredictor(ScanPredictor):
    def __init__(self, task: Any, pool: Pool, samples: Sequence[Sample], out: Path) -> None:
        super().__init__(task, pool, samples, out)
        self.verbs, self.detail_columns = task.verbs, [*task.spread_columns, "explanation"]
        self.settings |= task.settings()
        if task.options.explain is not None:
            self.folders = {_MAPS: Path(task.options.explain)}
            check_not_file(self.folders[_MAPS], " for --explain")
            check_traceable(pool.model.preprocessing)

    def finish(self, prepared: PreparedImage, output: dict[str, Any]) -> tuple[Result, Sequence[bytes]]:
        contents, doubts = list[bytes](), prepared.doubts
        for number in range(len(self.task.maps) if self.folders else 0):
            try:
                files, more = explanation_of(self.pool, prepared, self.task.evidence(output, number))
            except InputError as error:
                return Result(output, (*doubts, f"it has no Grad-CAM map: {without_name(error, prepared.name)}")), ()
            contents, doubts = contents + files, doubts + more
        return Result(output, doubts), contents

    def details(self, row: Row) -> list[object]:
        files = [] if row.result.error else self.files_of(row.sample, row.key)
        spread = row.result.values.get("spread") or [None] * len(self.task.spread_columns)
        return [*spread, "; ".join(file.name for file in files[::2] if file.is_file())]

    def files_of(self, sample: Sample, key: str) -> list[Path]:
        maps = self.task.maps if self.folders else ()
        return [file for which in maps for file in map_files(self.folders[_MAPS], sample.name, key, which)]
