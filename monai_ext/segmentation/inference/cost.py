"""What a scan costs a segmenter that has several folds or passes, and what leaving some out would save."""

_WORTH_TELLING = 90  # In seconds.


def cost_of(folds: int, passes: int, seconds: float = 0) -> str:
    """``seconds`` is what the first scan would take with one fold and one pass, if that is known."""
    factors = [("--folds", folds, "folds"), ("--tta", passes, "passes")]
    factors, runs = [factor for factor in factors if factor[1] > 1], folds * passes
    product = " × ".join(f"{count} {what}" for _, count, what in factors)
    time = f", or about {runs * seconds / 60:,.0f} minutes for the first scan" * (runs * seconds >= _WORTH_TELLING)
    shares = [f"1/{count} with {flag} 1" for flag, count, _ in factors] + [f"1/{runs} with both"] * (len(factors) > 1)
    return (
        f"Each window takes {product}{time}.\n"
        f"For slightly other masks, predicting takes this share of the time: {', '.join(shares)}."
    )
