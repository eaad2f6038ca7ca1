"""What the commands that write a model say of its run folder."""

import shlex
import shutil
import sys
from pathlib import Path


def run_folder_of(model: Path) -> Path:
    from monai_ext.models.run_folder import RunFolder

    return RunFolder(model).path


def say_where_the_run_is(model: Path) -> None:
    run = run_folder_of(model)
    print(f"Its logs and the state to resume from are in {run}, which holds patient data: share only {model}.")
    # Beside this Python, for those who run us from an environment that is not on their PATH.
    beside = shutil.which("tensorboard", path=Path(sys.executable).parent)
    program = "tensorboard" if shutil.which("tensorboard") or not beside else beside
    print(f"See the curves and pictures with: {shlex.join([program, '--logdir', str(run / 'logs')])}")
