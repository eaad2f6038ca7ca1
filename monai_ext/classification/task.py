"""Classifying scans, as a task for a job."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from monai.data import MetaTensor

from monai_ext.classification.explain.maps import explanation_of, map_files
from monai_ext.classification.scoring import Scores, logits_of, score
from monai_ext.cohort.samples import Sample
from monai_ext.io.tables.cells import as_text_cell
from monai_ext.io.tables.predictions import header_for, row_for
from monai_ext.jobs.code import code_of
from monai_ext.jobs.task import Entry, Result
from monai_ext.jobs.threads import usable_cores
from monai_ext.models.backends.choice import conversion_for
from monai_ext.models.model import ScanModel
from monai_ext.models.pool import Pool
from monai_ext.models.training_fingerprints import fingerprint_of


class _Prepared(NamedTuple):
    name: str
    image: MetaTensor
    doubts: tuple[str, ...]
    scan: MetaTensor | None
    """Kept only for drawing a map on."""
    fingerprint: str


class Classifying:
    """``maps`` is a folder for each scan's Grad-CAM map, and ``identifies`` adds its fingerprint to its scores."""

    title = "Classifying"

    def __init__(
        self,
        model: ScanModel,
        *,
        precision: str,
        backend: str,
        tta: int,
        maps: Path | None = None,
        identifies: bool = False,
    ) -> None:
        self.settings: Mapping[str, Any] = {"model": model.digest, "precision": precision, "tta": tta}
        if model.decision.threshold is not None:  # Evaluation may have set it.
            self.settings = {
                **self.settings,
                "threshold": f"{model.decision.threshold} on {model.decision.positive_class}",
            }
        self.code, self._identifies = code_of(model), identifies
        self.columns = _Columns(model.classes, maps)
        self.pool = Pool(model, usable_cores())
        self._backend, self._tta, self._maps = backend, tta, maps

    def start(self, trials: Iterable[_Prepared], count: int, threads: int) -> None:
        model, images = self.pool.model, (trial.image.as_tensor() for trial in trials)
        self.pool.conversion = conversion_for(
            model,
            lambda batch, run: logits_of(model, batch, "", run),
            images,
            self._backend,
            passes=count * self._tta,
            threads=threads,
        )

    def prepare(self, sample: Sample) -> _Prepared:
        scan = self.pool.model.preprocessing.read(sample)
        doubts, kept = self.pool.model.doubts(scan), scan.clone() if self._maps else None
        fingerprint = fingerprint_of(scan) if self._identifies else ""
        return _Prepared(sample.name, self.pool.prepare(scan, sample.name), doubts, kept, fingerprint)

    def run(self, prepared: _Prepared) -> Scores:
        return score(self.pool, prepared.image, prepared.name, self._tta)._replace(fingerprint=prepared.fingerprint)

    def finish(self, prepared: _Prepared, output: Scores) -> tuple[Result, Sequence[bytes]]:
        name, image, doubts, scan, _ = prepared
        contents, more = ([], ()) if scan is None else explanation_of(self.pool, scan, image, name, output)
        return Result(output._asdict(), doubts + more), contents

    def files_of(self, sample: Sample, key: str) -> list[Path]:
        return map_files(self._maps, sample.name, key) if self._maps else []

    def result_of_edited(self, sample: Sample) -> None:
        return None


class _Columns:
    def __init__(self, classes: Sequence[str], maps: Path | None) -> None:
        self.header = header_for(classes)
        self.details_header = ["image", *(f"sd_{name}" for name in classes), "explanation", "warning"]
        self._classes, self._maps = classes, maps

    def row(self, name: str, result: Result) -> list[str]:
        scores = Scores(**result.values)
        return row_for(name, self._classes, scores.probabilities, result.error, scores.chosen)

    def details(self, entry: Entry) -> list[str]:
        name, result = entry.sample.name, entry.result
        spread = [repr(value) for value in Scores(**result.values).spread] or [""] * len(self._classes)
        files = map_files(self._maps, name, entry.key) if self._maps and not result.error else []
        explanation = files[0].name if files and files[0].is_file() else ""
        return [as_text_cell(name), *spread, explanation, as_text_cell("; ".join(result.doubts))]
