"""Cross-validation. A fold's scans choose neither its network's weights nor its epoch."""

import json
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_ext import distributed
from monai_ext.classification.evaluation.scores import figures_of
from monai_ext.classification.training import operating, resuming
from monai_ext.classification.training.fitting import seeded
from monai_ext.classification.training.prepared import PreparedScan, PreparedScans, units_of
from monai_ext.classification.training.session import Session
from monai_ext.cohort.samples import named_apart
from monai_ext.cohort.splits import folds_of, hold_out
from monai_ext.io.atomic import write_files
from monai_ext.io.tables.predictions import write_table
from monai_ext.metrics.classes import measure
from monai_ext.models.decision import Decision
from monai_ext.models.model import ScanModel
from monai_ext.models.run_folder import CROSS_VALIDATION, OUT_OF_FOLD, fold_in

_FORMAT = 1


def cross_validate(session: Session, scans: PreparedScans, state: dict[str, Any] | None) -> dict[str, Any]:
    """The folds are cut from the training scans. Each network validates on the validation scans, or else a fifth."""
    settings, pooled = session.config.training, scans.train
    assert settings is not None
    assert settings.folds is not None
    operating.check_fittable(session.config, pooled)
    samples = [scan.sample for scan in pooled]
    units = resuming.units_of_0_1(samples) if session.is_from_0_1 else units_of(pooled)
    folds = np.array(folds_of(samples, settings.folds, settings.seed or 0, units))
    parts = [_without(scans, folds == number, settings.seed or 0, units) for number in range(1, settings.folds + 1)]
    for train, val in parts:
        scans.divided(train, val).check_enough(session.config.classes or ())

    logits, epochs = torch.zeros(len(pooled), len(session.config.classes or ())), []
    weights: dict[str, torch.Tensor] = {}
    for number, (train, val) in enumerate(parts, start=1):
        session.bars.console.print(f"Fold {number} of {settings.folds}")
        own = scans.divided(train, val)
        if number > 1 and session.resumes:
            state = distributed.on_first(lambda: resuming.read_state(fold_in(session.work, number)))  # noqa: B023
        with seeded((settings.seed or 0) + number - 1):
            model, best = session.fit(own, state, number)
        held = np.flatnonzero(folds == number)
        logits[held] = operating.logits_for(model, own, [pooled[index] for index in held])
        weights |= {f"members.{number - 1}.{name}": value.cpu() for name, value in model.network.state_dict().items()}
        epochs.append(best["epoch"])
    return distributed.on_first(lambda: _write(session, scans, folds, logits, weights, epochs))


def _without(
    scans: PreparedScans, held: np.ndarray, seed: int, units: Sequence[Hashable]
) -> tuple[list[PreparedScan], list[PreparedScan]]:
    others = [scan for scan, is_held in zip(scans.train, held, strict=True) if not is_held]
    if scans.val:
        return others, scans.val
    units = [unit for unit, is_held in zip(units, held, strict=True) if not is_held]
    splits = [sample.split for sample in hold_out([scan.sample for scan in others], seed, units)]
    train, val = ([s for s, split in zip(others, splits, strict=True) if split == name] for name in ("train", "val"))
    return train, val


def _write(
    session: Session,
    scans: PreparedScans,
    folds: np.ndarray,
    logits: torch.Tensor,
    weights: dict[str, torch.Tensor],
    epochs: Sequence[int],
) -> dict[str, Any]:
    """The figures come before any fitted calibration or threshold, which would have seen their labels."""
    decision, samples = Decision.of(session.config), [scan.sample for scan in scans.train]
    labels, chances = np.array([scan.label for scan in scans.train]), decision.probabilities(logits).numpy()
    predicted, classes = decision.decide(chances), decision.classes
    figures = {"format": _FORMAT, **figures_of(samples, labels, chances, decision), "left_out": len(scans.left_out)}
    figures["folds"] = [
        measure(labels[folds == number], chances[folds == number], predicted[folds == number]) | {"epoch": epoch}
        for number, epoch in enumerate(epochs, start=1)
    ]
    config = operating.fitted(session.config, logits, labels).model_copy(update={"members": len(epochs)})
    ensemble = ScanModel(config, trust=True)
    ensemble.network.load_state_dict(weights)
    ensemble.distribution = scans.distribution(session.start.learned if session.start else ())

    def write_tables(folder: Path) -> None:
        rows = zip(named_apart(samples), folds.tolist(), labels, predicted, chances.tolist(), strict=True)
        write_table(
            folder / OUT_OF_FOLD,
            ["image", "fold", "label", "prediction", *(f"p_{name}" for name in classes)],
            ([sample.name, fold, classes[label], classes[called], *row] for sample, fold, label, called, row in rows),
        )
        write_files(folder, {CROSS_VALIDATION: f"{json.dumps(figures, indent=2)}\n".encode()})

    session.save(ensemble, write_tables)
    return figures | {"threshold": config.threshold}
