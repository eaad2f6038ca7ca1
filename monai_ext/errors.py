"""The error that a user can mend."""

__all__ = ["InputError"]


class InputError(ValueError):
    """A file, name or argument is wrong.

    The message is one line that names it and the cause. The command line prints that line and exits with status 2.

    Example:
        >>> from monai_ext.io import read_scan
        >>> try:
        ...     read_scan("labels.csv")
        ... except InputError as error:
        ...     print(error)
        labels.csv: this is in no known scan format; convert it to NIfTI (.nii or .nii.gz)
    """


def one_line(error: BaseException) -> str:
    """Another library's message, made fit to stand in one of ours."""
    return " ".join(str(error).split())[:400] or type(error).__name__
