"""The ``monai-ext`` program. Each command is a file that parses and prints, and passes its flags on by their names.

What it needs is imported only when it runs, so that ``--help`` is quick.
"""

from monai_ext.cli.program import main

__all__ = ["main"]
