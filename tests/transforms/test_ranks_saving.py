"""Two ranks never save different scans under one name."""

import multiprocessing
import os
import tempfile

import nibabel
import pytest
import torch
from monai.data import MetaTensor

from monai_ext.errors import InputError
from monai_ext.transforms import SaveImaged

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def run_ranks(folder, scans, machines=1):
    """Start a process for each scan, let them save in turn, and return their exit codes."""
    context = multiprocessing.get_context("fork")

    def save(rank, turn):
        os.environ.update(RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE=str(2 // machines))
        tempfile.tempdir = str(folder / f"machine_{rank % machines}")
        os.makedirs(tempfile.tempdir, exist_ok=True)
        torch.set_num_threads(1)
        saver = SaveImaged("pred", output_dir=folder / "out", output_ext=".nii", separate_folder=False, print_log=False)
        pred = MetaTensor(
            torch.full((1, 2, 2, 2), float(scans[rank])), meta={"filename_or_obj": f"{scans[rank]}/ct.nii"}
        )
        turn.wait()
        try:
            saver({"pred": pred})
        except InputError as error:
            os._exit(2 if "ct_trans.nii, which is another rank's" in str(error) else 1)

    turns = [context.Event() for _ in scans]
    processes = [context.Process(target=save, args=given) for given in enumerate(turns)]
    for process in processes:
        process.start()
    for process, turn in zip(processes, turns, strict=True):
        turn.set()
        process.join()
    return [process.exitcode for process in processes], nibabel.load(folder / "out/ct_trans.nii").get_fdata().max()


@pytest.mark.parametrize("machines", [1, 2])
def test_the_first_file_stays_until_a_later_run(tmp_path, machines):
    assert run_ranks(tmp_path, [1, 2], machines) == ([0, 2], 1)
    assert run_ranks(tmp_path, [3, 3], machines) == ([0, 0], 3)  # A sampler's padding gives two ranks one scan.
    assert ("ct_trans.nii" in os.listdir(tmp_path / "out"), len(os.listdir(tmp_path / "out"))) == (True, machines)
