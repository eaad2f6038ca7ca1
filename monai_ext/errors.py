"""The error that a user can mend."""


class InputError(ValueError):
    """A file, name or argument is wrong. The message is one line that names it; the command line exits with 2."""
