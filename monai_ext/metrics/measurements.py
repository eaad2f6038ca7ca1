"""How far predicted numbers are from the true ones."""

import numpy as np

_Z = 1.96


def errors_of(predicted: np.ndarray, true: np.ndarray, counts: np.ndarray | None = None) -> dict[str, float]:
    """``counts`` says how often each case is taken. What the cases cannot define is NaN."""
    counts, errors = np.ones(len(true)) if counts is None else counts, predicted - true
    if not counts.any():
        return dict.fromkeys(("mae", "rmse", "r2"), np.nan)
    weights = counts / counts.sum()
    square, variance = weights @ errors**2, weights @ (true - weights @ true) ** 2
    r2 = 1 - square / variance if np.ptp(true[counts > 0]) else np.nan
    return {"mae": float(weights @ abs(errors)), "rmse": float(np.sqrt(square)), "r2": float(r2)}


def agreement_of(predicted: np.ndarray, true: np.ndarray) -> tuple[float, list[float]] | None:
    """The mean error, and the limits within which 95% of the errors lie (Bland and Altman, 1986)."""
    if len(errors := predicted - true) < 2:
        return None
    bias, margin = float(errors.mean()), _Z * float(errors.std(ddof=1))
    return bias, [bias - margin, bias + margin]
