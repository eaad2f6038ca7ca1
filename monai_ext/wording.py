"""Counts in a sentence."""


def counted(count: int, one: str, many: str = "") -> str:
    """Such as "1 scan" and "2 scans". Give ``many`` where an s will not do, as for "scan has" and "scans have"."""
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"
