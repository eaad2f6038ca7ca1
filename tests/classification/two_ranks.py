"""What each of two processes runs for test_two_ranks.py. All jobs share one launch, which is the slow part."""

import atexit
import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from monai_ext.classification import evaluate, predict, train
from monai_ext.cli import main
from monai_ext.errors import InputError
from tests.classification.studies.cohort import STUDIES


def refusal(work):
    try:
        work()
    except InputError as error:
        return str(error)


def list_threads():
    """Linux names them. This runs after our own exit handler, since it is registered first."""
    (root / f"{rank}.threads").write_text("".join(map(Path.read_text, Path("/proc/self/task").glob("*/comm"))))


if __name__ == "__main__":
    model, sides, root = map(Path, sys.argv[1:])
    atexit.register(list_threads)
    seen = {"resumed": predict(model, root / "list.csv", root / "resumed.csv").count}
    rank = dist.get_rank()
    predict(model, sides / "left" / "0.nii.gz", root / "one.csv")
    seen["refused"] = refusal(lambda: predict(model, sides, root / "one.csv", tta=2))
    seen["unlike"] = refusal(lambda: predict(model, sides / ("left", "right")[rank], root / "unlike.csv"))
    seen["auc"] = evaluate(model, sides, root / "e").metrics["auc"]
    for size in (1, 3):
        seen[f"train {size}"] = train(
            sides, root / f"two {size}", val=root / "val.csv", config=root / f"{size}.yaml"
        ).metrics
    for name in ("a", "b"):
        train(sides, root / name, epochs=2)
    train(sides, root / "a", resume=True, epochs=3)
    train(sides, root / "b", resume=True, epochs=3)
    seen["masks"] = train(root / "balls", root / "segmenter", minutes=0.01, folds=2).metrics
    for name, flags in STUDIES.items():
        train(root / "t.csv", root / name, **flags)
        seen[name] = evaluate(root / name, root / "t.csv", root / f"{name}.e", by="site").metrics
    torch.save(seen, root / f"{rank}.pt")
    try:
        main(["predict", str(model), str(sides), str(root / "empty.nii"), "--out", str(root / "cli.csv")])
    except SystemExit as stop:
        (root / f"{rank}.json").write_text(json.dumps(stop.code))
