"""Cross-validation. A fold's scans choose neither its network's weights nor its epoch."""

import json
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch

from monai_ext import distributed
from monai_ext.cohort.samples import named_apart
from monai_ext.cohort.splits import folds_of
from monai_ext.io.tables.predictions import csv_bytes
from monai_ext.models.run_folder import CROSS_VALIDATION, OUT_OF_FOLD, fold_in
from monai_ext.tasks.training import Training
from monai_ext.training import resuming
from monai_ext.training.prepared import PreparedScans, targets_of, units_of
from monai_ext.training.seeds import seeded
from monai_ext.training.session import Session

_FORMAT = 1


def cross_validate(session: Session, scans: PreparedScans, state: dict[str, Any] | None) -> dict[str, Any]:
    """The folds are cut from the training scans. Each network validates on the validation scans, or else on others."""
    training, pooled = session.training, scans.train
    count, seed = training.task.config.training.folds, training.task.config.training.seed
    samples = [scan.sample for scan in pooled]
    units = resuming.units_of_0_1(samples) if session.is_from_0_1 else units_of(pooled)
    strata = training.strata(samples, units)
    folds = np.array(folds_of(strata or samples, count, seed, units, by_label=bool(strata)))
    parts = [_without(scans, folds == number, units, training) for number in range(1, count + 1)]
    for part in parts:
        part.check_enough(training)

    results, linear, epochs = dict[int, Any](), dict[int, torch.Tensor](), []
    weights: dict[str, torch.Tensor] = {}
    for number, part in enumerate(parts, start=1):
        session.bars.console.print(f"Fold {number} of {count}")
        if number > 1 and session.resumes:
            state = distributed.on_first(lambda: resuming.read_state(fold_in(session.work, number)))  # noqa: B023
        held = np.flatnonzero(folds == number).tolist()
        with seeded(seed + number - 1):
            fit = session.fit(part, state, len(held), number)
        results.update(zip(held, fit.held_out([pooled[index] for index in held]), strict=True))
        if (
            (distribution := fit.model.distribution)
            and distribution.baseline
            and (rival := distribution.baseline.linear)
        ):
            linear.update(zip(held, rival.outputs([pooled[index].variables for index in held]), strict=True))
        own = fit.model.network.state_dict()
        weights |= {f"members.{number - 1}.{name}": value.cpu() for name, value in own.items()}
        epochs.append(fit.best_metrics["epoch"])
    ordered = [results[index] for index in range(len(pooled))]
    outputs = torch.stack([linear[index] for index in range(len(pooled))]) if linear else None
    return distributed.on_first(lambda: _write(session, scans, folds, ordered, outputs, weights, epochs))


def _without(scans: PreparedScans, held: np.ndarray, units: Sequence[Hashable], training: Training) -> PreparedScans:
    others = [scan for scan, is_held in zip(scans.train, held, strict=True) if not is_held]
    if scans.val:
        return scans.divided(others, scans.val)
    units = [unit for unit, is_held in zip(units, held, strict=True) if not is_held]
    splits = [sample.split for sample in training.hold_out([scan.sample for scan in others], units)]
    train, val = ([s for s, split in zip(others, splits, strict=True) if split == name] for name in ("train", "val"))
    return scans.divided(train, val)


def _write(
    session: Session,
    scans: PreparedScans,
    folds: np.ndarray,
    results: Sequence[Any],
    linear: torch.Tensor | None,
    weights: dict[str, torch.Tensor],
    epochs: Sequence[int],
) -> dict[str, Any]:
    """The figures come before any fitted calibration or threshold, which would have seen their labels.

    ``linear`` has each scan's output of the linear model from its own fold. The constant baseline is one for all folds,
    since one for each would rank the scans by their folds.
    """
    task, samples, targets = session.training.task, [scan.sample for scan in scans.train], targets_of(scans.train)
    validation = session.training.validation
    figures = {"format": _FORMAT, **validation.figures(samples, results, targets), "count": len(samples)}
    figures |= {"left_out": len(scans.left_out), "folds": []}
    if baseline := scans.baseline(session.training):
        figures["baselines"] = validation.baselines(samples, results, targets, figures, baseline.constant, linear)
    for number, epoch in enumerate(epochs, start=1):
        held = np.flatnonzero(folds == number).tolist()
        scores = validation.scored([results[n] for n in held], [targets[n] for n in held])
        figures["folds"].append(scores | {"count": len(held), "epoch": epoch})
    rows = zip(named_apart(samples), folds.tolist(), targets, results, strict=True)
    cells = ([sample.name, fold, *validation.cells(sample, result, target)] for sample, fold, target, result in rows)
    tables = {
        OUT_OF_FOLD: csv_bytes([["image", "fold", *validation.columns], *cells]),
        CROSS_VALIDATION: f"{json.dumps(figures, indent=2)}\n".encode(),
    }
    fitted = validation.fit(results, targets)
    task.update(members=len(epochs))
    ensemble = task.build(trust=True)
    ensemble.network.load_state_dict(weights)
    ensemble.distribution = scans.distribution(session.start.learned if session.start else (), baseline)
    session.save(ensemble, tables)
    return figures | fitted
