"""``python -m monai_ext.bundle``: the commands of ``python -m monai.bundle``, with ours where we have one."""

import inspect

import fire
import monai.bundle.__main__ as monais_program

from monai_ext._monai.fall_through import ours_for

if __name__ == "__main__":
    commands = inspect.getmembers(monais_program, inspect.isfunction)
    fire.Fire({name: ours_for(command) for name, command in commands}, name="monai_ext.bundle")
