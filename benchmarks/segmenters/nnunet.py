"""nnU-Net's 3d_fullres on the CPU, for a given time. This script runs in nnU-Net's environment, without monai_ext.

    python nnunet.py prepare FOLDER
    python nnunet.py train FOLDER --minutes M --out OUT

FOLDER holds raw/Dataset001_Task. OUT gets steps.json, and in masks/ a mask for each case of imagesTs.
"""

import argparse
import ctypes
import json
import os
import platform
import time
from pathlib import Path

import torch

DATASET, CONFIGURATION = "Dataset001_Task", "3d_fullres"
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # From malloc.h.


def keep_freed_memory() -> None:
    """Our command tunes glibc too. Otherwise much of a step goes to faulting in fresh pages."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)


def prepare(cores: int) -> None:
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api

    api.extract_fingerprints([1], num_processes=cores, check_dataset_integrity=True, verbose=False)
    api.preprocess([1], api.plan_experiments([1]), [CONFIGURATION], [cores])


def train(seconds: float, out: Path):
    """Only the network's steps count against the time, and the last one may run over. It learns from every case."""
    from nnunetv2.run.run_training import get_trainer_from_args

    trainer = get_trainer_from_args(DATASET, CONFIGURATION, "all", device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.network.train()
    spent, steps = 0.0, 0
    while spent < seconds:
        batch = next(trainer.dataloader_train)
        trainer.lr_scheduler.step(trainer.num_epochs * spent / seconds)  # Its whole schedule fits into the time.
        start = time.perf_counter()
        loss = trainer.train_step(batch)["loss"]
        spent, steps = spent + time.perf_counter() - start, steps + 1
        print(f"Step {steps} after {spent:.1f} s: loss {loss:.3f}", flush=True)
    trainer.save_checkpoint(str(out / "checkpoint.pth"))
    (out / "steps.json").write_text(json.dumps({"steps": steps, "seconds": spent}))
    return trainer


def predict(trainer, images: Path, out: Path) -> None:
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    trainer.set_deep_supervision_enabled(False)
    trainer.optimizer.zero_grad()
    predictor = nnUNetPredictor(use_mirroring=False, device=trainer.device, allow_tqdm=False)
    plans = trainer.plans_manager, trainer.configuration_manager
    weights = [trainer.network.state_dict()]
    predictor.manual_initialization(trainer.network, *plans, weights, trainer.dataset_json, "nnUNetTrainer", None)
    out.mkdir(exist_ok=True)
    start = time.perf_counter()
    predictor.predict_from_files_sequential(str(images), str(out))
    print(f"Predicting took {time.perf_counter() - start:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stage", choices=["prepare", "train"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    os.environ.update({f"nnUNet_{name}": str(options.folder / name) for name in ("raw", "preprocessed", "results")})
    if options.stage == "prepare":
        prepare(cores)
        return
    os.environ.update(nnUNet_n_proc_DA="0")  # Batches are made between the timed steps, which then have every core.
    torch.set_num_threads(cores)
    keep_freed_memory()
    trainer = train(60 * options.minutes, options.out)
    predict(trainer, options.folder / "raw" / DATASET / "imagesTs", options.out / "masks")


if __name__ == "__main__":
    main()
