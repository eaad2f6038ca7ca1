"""A model over many scans, shared among threads and processes, in a way that any run can finish another's work."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import torch
from rich.progress import Progress

from monai_ext.classification import backends, ranks
from monai_ext.classification.engines import progress_bars
from monai_ext.classification.explanations import MAP, PICTURE, stem_for, write_explanation
from monai_ext.classification.job_tables import JobTables
from monai_ext.classification.journal import Journal
from monai_ext.classification.loading import ScanError, load_sample, without_name
from monai_ext.classification.model import ScanModel
from monai_ext.classification.outcome import Outcome
from monai_ext.classification.samples import Sample
from monai_ext.classification.scoring import Result, Scorer
from monai_ext.classification.threads import as_finished, single_threaded
from monai_ext.errors import InputError
from monai_ext.handlers._ranks import rank, world_size

_MOST_DEATHS = 3
_DOUBTS_SHOWN = 10


class Job:
    """Every process of a ``torchrun`` builds one and calls `open`, then `run`. The first alone writes the tables."""

    def __init__(
        self,
        model: ScanModel,
        samples: Sequence[Sample],
        table: Path,
        *,
        precision: str,
        tta: int,
        explain: Path | None = None,
    ) -> None:
        self.scorer = Scorer(model, torch.get_num_threads())
        self._samples = samples
        self._tta = tta
        self._explain = explain
        self._tables = JobTables(table, model.classes)
        self._journal = Journal(table, {"model": model.digest, "precision": precision, "tta": tta})
        self._keys: list[str] = []
        self._results: dict[str, Result] = {}
        self._deaths: Counter[str] = Counter()
        self._in_table: set[str] = set()

    def open(self, *, overwrite: bool) -> None:
        """Refuse a table that is not this job's, and find out what is left to do."""
        ranks.check_alike("model or settings", (self._journal.settings, self._explain))
        ranks.check_alike("scans", [sample.name for sample in self._samples])
        self._keys, self._results, self._deaths = ranks.on_first(lambda: self._take_over(overwrite))

    def run(self, backend: str, *, progress: bool) -> Outcome:
        if rank() == 0:
            self.scorer.check_tta(self._tta)
        places = {key: index for index, key in enumerate(self._keys)}  # A scan that is listed twice is scored once.
        pending = [index for key, index in places.items() if key not in self._results]
        with progress_bars(progress and rank() == 0) as bars:
            if self._results:
                bars.console.print(f"Resuming: {len(self._results)} of {len(places)} scans are done")
            shards = ranks.on_each(lambda: self._work_through(pending[rank() :: world_size()], backend, bars))
        for results, _ in shards:
            self._results |= results
        ranks.on_first(self._finish)

        named = [(sample.name, result) for sample, result in self.results()]
        failures = tuple(f"{name}: {result.error}" for name, result in named if result.error)
        doubts = tuple(f"{name}: {'; '.join(result.doubts)}" for name, result in named if result.doubts)
        if rank() == 0:
            self._warn(doubts)
        return Outcome(
            out=self._tables.path,
            count=len(named) - len(failures),
            failures=failures,
            warnings=doubts,
            backend=", ".join(sorted({used for _, uses in shards for used in uses})),
        )

    def results(self) -> Iterator[tuple[Sample, Result]]:
        """Yield the scans that have a result, in the order given."""
        pairs = zip(self._samples, self._keys, strict=True)
        return ((sample, self._results[key]) for sample, key in pairs if key in self._results)

    def _take_over(self, overwrite: bool) -> tuple[list[str], dict[str, Result], Counter[str]]:
        path, names = self._tables.path, [sample.name for sample in self._samples]
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}; name a CSV file")
        earlier = None if overwrite else self._tables.earlier_results(self._journal, names)
        self._keys = self._journal.keys_of(self._samples, earlier or ())
        if earlier is None:
            path.unlink(missing_ok=True)  # First, so that no crash leaves old rows beside the new job's record.
            self._journal.clear()
            earlier = {}
        self._results = {
            key: earlier[key]
            for index, key in enumerate(self._keys)
            if key in earlier and (not self._explain or self._explanation(index))
        }
        self._tables.details.unlink(missing_ok=True)
        self._tables.write((name, earlier[key]) for name, key in zip(names, self._keys, strict=True) if key in earlier)
        self._in_table = set(earlier)
        self._journal.acquit(self._results)
        return self._keys, self._results, self._journal.deaths()

    def _work_through(self, shard: list[int], backend: str, bars: Progress) -> tuple[dict[str, Result], list[str]]:
        # A scan that was under way when a run died goes alone, so that another death can only be its own.
        suspects = [index for index in shard if self._deaths[self._keys[index]]]
        others = [index for index in shard if not self._deaths[self._keys[index]]]
        task = bars.add_task("Classifying" if world_size() == 1 else "Classifying rank 0's share", total=len(shard))
        results = {}
        with single_threaded() as cores:
            if backends.may_convert(backend, self.scorer.model.hardware):
                self.scorer.conversion = backends.conversion_for(
                    self.scorer.model,
                    self._trial_images(others or suspects),
                    demanded=backend == "openvino",
                    passes=len(shard) * self._tta,
                    threads=cores,
                )
            # One thread more than cores, to read the next scan while every core runs the network.
            for indices, workers in ((suspects, 1), (others, cores + 1)):
                with closing(as_finished(self._score, indices, workers)) as finished:
                    for index, result in finished:
                        results[self._keys[index]] = result
                        if rank() == 0 and self._keys[index] not in self._in_table:
                            self._tables.append(self._samples[index].name, result)
                        bars.advance(task)
        return results, sorted(self.scorer.backends_used)

    def _trial_images(self, indices: list[int]) -> Iterator[torch.Tensor]:
        for index in indices:
            sample, key = self._samples[index], self._keys[index]
            if self._deaths[key] < _MOST_DEATHS:
                try:
                    with self._journal.working_on(key, self._deaths[key]):
                        scan = load_sample(sample, allow_nan=self.scorer.model.preprocessing.fills_nan)
                        image = self.scorer.prepare(scan, sample.name).as_tensor()
                except ScanError:
                    continue
                yield image

    def _score(self, index: int) -> Result:
        sample, key = self._samples[index], self._keys[index]
        if self._deaths[key] >= _MOST_DEATHS:
            return Result(error=f"the process died {_MOST_DEATHS} times on this scan; it may be damaged or too large")
        with self._journal.working_on(key, self._deaths[key]):
            try:
                scan = load_sample(sample, allow_nan=self.scorer.model.preprocessing.fills_nan)
                result, image = self.scorer.score(scan.clone() if self._explain else scan, sample.name, self._tta)
            except ScanError as error:
                return Result(error=without_name(error, sample.name))
            if self._explain:
                stem = self._explain / stem_for(sample.name, key)
                notes = write_explanation(self.scorer, scan, image, sample.name, result, stem)
                result = result._replace(doubts=result.doubts + notes)
            self._journal.add(key, sample.name, result)
        return result

    def _explanation(self, index: int) -> str:
        """Return the name of the scan's map, if it and its picture exist."""
        stem = stem_for(self._samples[index].name, self._keys[index])
        whole = self._explain and all((self._explain / (stem + suffix)).is_file() for suffix in (MAP, PICTURE))
        return stem + MAP if whole else ""

    def _finish(self) -> None:
        named = [(sample.name, result) for sample, result in self.results()]
        self._tables.write(named)
        self._tables.write_details((*pair, self._explanation(index)) for index, pair in enumerate(named))

    def _warn(self, doubts: Sequence[str]) -> None:
        for doubt in doubts[:_DOUBTS_SHOWN]:
            warnings.warn(doubt, stacklevel=4)
        if len(doubts) > _DOUBTS_SHOWN:
            more = len(doubts) - _DOUBTS_SHOWN
            warnings.warn(f"{more} more scans have warnings; {self._tables.details} has them all", stacklevel=4)
