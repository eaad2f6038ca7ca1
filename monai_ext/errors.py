"""The error that a user can mend."""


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
