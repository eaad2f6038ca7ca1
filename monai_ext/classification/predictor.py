"""A classifier's predictions: the spread of its passes, and Grad-CAM maps."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai_ext.checks import check_not_file
from monai_ext.classification.decision import Scores
from monai_ext.classification.explain.gradcam import check_traceable
from monai_ext.classification.explain.maps import explanation_of, map_files
from monai_ext.cohort.samples import Sample
from monai_ext.models.pool import Pool
from monai_ext.tasks.predictor import Result, Row
from monai_ext.tasks.scan_predictor import PreparedImage, ScanPredictor

_MAPS = "Grad-CAM maps"


class ClassifierPredictor(ScanPredictor):
    verbs = ("Classifying", "Classified")

    def __init__(self, task: Any, pool: Pool, samples: Sequence[Sample], out: Path) -> None:
        super().__init__(task, pool, samples, out)
        self.detail_columns = [*(f"sd_{name}" for name in task.classes), "explanation"]
        if task.decision.threshold is not None:  # Evaluation may have set it.
            self.settings["threshold"] = f"{task.decision.threshold} on {task.decision.positive_class}"
        if task.options.explain is not None:
            self.folders = {_MAPS: Path(task.options.explain)}
            check_not_file(self.folders[_MAPS], " for --explain")
            check_traceable(pool.model.preprocessing)

    def finish(self, prepared: PreparedImage, output: dict[str, Any]) -> tuple[Result, Sequence[bytes]]:
        name, image, doubts, scan, _ = prepared
        contents, more = ([], ()) if scan is None else explanation_of(self.pool, scan, image, name, Scores(**output))
        return Result(output, doubts + more), contents

    def details(self, row: Row) -> list[object]:
        files = [] if row.result.error else self.files_of(row.sample, row.key)
        spread = row.result.values.get("spread") or [None] * len(self.task.classes)
        return [*spread, files[0].name if files and files[0].is_file() else ""]

    def files_of(self, sample: Sample, key: str) -> list[Path]:
        return map_files(self.folders[_MAPS], sample.name, key) if self.folders else []
