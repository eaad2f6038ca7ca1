"""What a scan costs a segmenter that has several folds or passes, and what leaving some out would save."""


def cost_of(folds: int, passes: int, seconds: float | None = None) -> str:
    """``seconds`` is what the first scan would take with one fold and one pass, if that is known."""

    def time(share: int) -> str:
        if seconds is None:
            return f"1/{share} of the time"
        total = folds * passes * seconds / share
        return f"{total / 60:,.0f} minutes" if total >= 120 else f"{max(total, 1):.0f} s"

    factors = [
        (flag, count, what) for flag, count, what in (("folds", folds, "folds"), ("tta", passes, "passes")) if count > 1
    ]
    product = " × ".join(f"{count} {what}" for _, count, what in factors)
    options = [f"--{flag} 1 takes {time(count)}" for flag, count, _ in factors]
    options += [f"both take {time(folds * passes)}"] * (len(factors) > 1)
    whole = "" if seconds is None else f", so the first scan takes about {time(1)}"
    return f"Each window gets {product}{whole}. For slightly other masks, predicting with {', '.join(options)}."
