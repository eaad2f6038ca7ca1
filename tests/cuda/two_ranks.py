"""Train and predict on a card, as one of the processes that torchrun starts."""

import contextlib
import sys
from pathlib import Path

import torch

from monai_ext import predict, train
from tests.classification.scans_for_tests import CONFIG
from tests.cuda.stand_in import stand_in

if __name__ == "__main__":
    scans, folder = map(Path, sys.argv[1:])
    with contextlib.nullcontext() if torch.cuda.is_available() else stand_in():
        train(scans, folder / "model", config=CONFIG, epochs=1, device="cuda", workers=0)
        predict(folder / "model", scans, folder / "predictions.csv", device="cuda")
