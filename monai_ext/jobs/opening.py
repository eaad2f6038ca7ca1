"""What `predict` and `evaluate` do before their job: join the process group, lock the outputs, load the model."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from monai_ext import distributed
from monai_ext.io.locks import file_lock, folder_lock
from monai_ext.jobs.threads import usable_cores
from monai_ext.models.backends.choice import check_backend
from monai_ext.models.hardware import Hardware
from monai_ext.models.pool import Pool
from monai_ext.tasks.task import Task


@contextmanager
def opened(task: Task, model: Path | None, out: Path, table: Path, device: str, trust: bool) -> Iterator[Pool | None]:
    """``out`` is the table, or the folder that holds it."""
    hardware = Hardware.choose(device, task.options.precision)
    check_backend(task.options.backend, hardware)
    distributed.join(hardware.device)
    distributed.check_alike("model or settings", task.options._replace(backend=""))
    whole_folder = nullcontext() if out == table else folder_lock(out)
    with distributed.held_by_first(whole_folder), distributed.held_by_first(file_lock(table)):
        yield Pool(task.load(model, trust=trust, hardware=hardware), usable_cores()) if model else None
