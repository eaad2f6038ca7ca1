"""The error that a user can mend."""

import errno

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


def is_full_disk(error: BaseException) -> bool:
    """A quota or a limit on a file's size stops a write in the same way."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def one_line(error: BaseException) -> str:
    """Another library's message, made fit to stand in one of ours."""
    return " ".join(str(error).split())[:400] or type(error).__name__
