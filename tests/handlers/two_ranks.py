"""Run every two-rank case once, in two processes joined by gloo on the loopback interface."""

import datetime
import logging
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from ignite.engine import Engine, Events, create_supervised_trainer
from monai.data import DataLoader, DistributedSampler
from monai.engines import SupervisedEvaluator
from torch.utils.tensorboard import SummaryWriter

from monai_ext.handlers import (
    ClassificationSaver,
    StatsHandler,
    TensorBoardImageHandler,
    TensorBoardStatsHandler,
    monitor,
)
from tests.handlers.support import network, run, scans


def summed(loss):
    total = torch.tensor(loss)
    dist.all_reduce(total)
    return total


def log(rank, root):
    logging.getLogger("stats").addHandler(logging.FileHandler(root / "stats.log"))
    attached = [
        StatsHandler(name="stats", output_transform=summed),
        TensorBoardStatsHandler(log_dir=root / "logs", output_transform=summed),
        TensorBoardImageHandler(log_dir=root / "logs"),
        TensorBoardStatsHandler(SummaryWriter(root / "own"), epoch_event_writer=lambda _, w: w.add_scalar("own", 1, 1)),
        TensorBoardStatsHandler(log_dir=root / f"rank{rank}", all_ranks=True),
    ]
    run(attached, rank + 1.0, [torch.rand(1, 1, 4, 4)] * 2, metrics={"auc": 0.5})


def evaluate(loader, folder, **options):
    handlers = [ClassificationSaver(folder, **options)]
    return SupervisedEvaluator("cpu", loader, network("classification"), val_handlers=handlers)


def save(rank, root):
    data = scans("classification", count=5)
    padded = DataLoader(data, batch_size=2, sampler=DistributedSampler(data, shuffle=False))
    evaluate(padded, root / "padded", save_rank=1).run()

    for empty in (0, 1):
        engine = evaluate(DataLoader([] if rank == empty else data, batch_size=2), root / f"empty{empty}")
        engine.run()
        engine.run()
        dist.barrier()
        engine = Engine(lambda engine, batch: [batch])
        ClassificationSaver(root / f"empty_stream{empty}").attach(engine)
        engine.run(iter([] if rank == empty else range(3)))

    engine = evaluate(DataLoader(data, batch_size=1), root / "terminated")
    if rank == 1:
        engine.add_event_handler(Events.ITERATION_COMPLETED(once=2), lambda: engine.terminate())
    engine.run()

    engine = evaluate(DataLoader(data, batch_size=1), root / "killed")
    if rank == 1:
        engine.add_event_handler(Events.ITERATION_STARTED(once=3), lambda: os.kill(os.getpid(), signal.SIGKILL))
    engine.run()


def watch(rank, root):
    data = scans("classification", count=5)
    loaders = {
        "monitored": DataLoader(data, batch_size=2, sampler=DistributedSampler(data, shuffle=False)),
        "monitored_empty": DataLoader(data if rank else [], batch_size=2),
    }
    for name, loader in loaders.items():
        engine = SupervisedEvaluator("cpu", loader, network("classification"))
        monitor(None, engine, log_dir=root / name)
        engine.run()

    for action in ("stop", "skip"):
        net = torch.nn.parallel.DistributedDataParallel(network("classification"))
        batches = [(scan["image"].as_tensor()[None].clone(), torch.tensor([rank])) for scan in data]
        if rank == 1:
            batches[1][0].fill_(torch.nan)
        engine = create_supervised_trainer(net, torch.optim.Adam(net.parameters()), torch.nn.CrossEntropyLoss())
        monitor(engine, log_dir=root / action, network=net, on_nan=action)
        engine.run(batches)
        torch.save((engine.state.iteration, net.state_dict()), root / f"{action}{rank}.pt")


def main(rank, root):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    timeout = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", init_method=(root / "store").as_uri(), rank=rank, world_size=2, timeout=timeout)
    log(rank, root)
    watch(rank, root)
    save(rank, root)


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=main, args=(rank, Path(sys.argv[1])), daemon=True) for rank in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
    print([process.exitcode for process in processes])
