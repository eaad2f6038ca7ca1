"""Engines to attach to, and TensorBoard's own readers."""

import io
from pathlib import Path

import numpy as np
import torch
from ignite.engine import Engine
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

# The views that MONAI's handler has too.
PLAIN = ("input", "label", "output")


def read(folder):
    return EventAccumulator(str(folder), size_guidance={"scalars": 0, "images": 0}).Reload()


def curves(folder):
    """What TensorBoard shows: for each tag, its (step, value) points."""
    events = read(folder)
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def steps(folder):
    events = read(folder)
    found = {tag: [point.step for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    return found | {tag: [point.step for point in events.Images(tag)] for tag in events.Tags()["images"]}


def event_files(folder):
    return sorted(Path(folder).glob("*tfevents*"))


def written(folder):
    """Every (tag, step) in the files, whether TensorBoard shows it or not."""
    events = (event for path in event_files(folder) for event in LegacyEventFileLoader(str(path)).Load())
    return [(value.tag, event.step) for event in events for value in event.summary.value]


def pictures(folder, number=-1):
    """For each tag, one of its pictures as RGB of shape (frame, row, column, 3)."""
    events = read(folder)
    files = {tag: io.BytesIO(events.Images(tag)[number].encoded_image_string) for tag in events.Tags()["images"]}
    return {
        tag: np.stack([np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(file))])
        for tag, file in files.items()
    }


def run(handlers, output=None, data=(0, 1), epochs=1, metrics=None):
    """Run a plain engine whose every step returns `output`."""

    def step(engine, batch):
        engine.state.metrics.update(metrics or {})
        return output

    engine = Engine(step)
    for handler in handlers:
        handler.attach(engine)
    engine.run(data, max_epochs=epochs)
    return engine


def scans(task, shape=(6, 7, 8), count=3):
    random = torch.Generator().manual_seed(0)
    return [
        {
            "image": MetaTensor(torch.rand(1, *shape, generator=random), meta={"filename_or_obj": f"scan{number}.nii"}),
            "label": torch.randint(2, shape, generator=random) if task == "segmentation" else number % 2,
        }
        for number in range(count)
    ]


def network(task, shape=(6, 7, 8)):
    torch.manual_seed(0)
    if task == "segmentation":
        return (torch.nn.Conv3d if len(shape) == 3 else torch.nn.Conv2d)(1, 2, 1)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(int(np.prod(shape)), 2))


def trainer(task, handlers, shape=(6, 7, 8), epochs=2, **options):
    net = network(task, shape)
    loader = DataLoader(scans(task, shape), batch_size=2)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    loss = torch.nn.CrossEntropyLoss()
    return SupervisedTrainer("cpu", epochs, loader, net, optimizer, loss, train_handlers=handlers, **options)


def evaluator(task, handlers, shape=(6, 7, 8), **options):
    loader = DataLoader(scans(task, shape), batch_size=2)
    return SupervisedEvaluator("cpu", loader, network(task, shape), val_handlers=handlers, **options)


def texts(folder):
    """For each tag, its last text."""
    events = read(folder)
    tags = [tag for tag in events.Tags()["tensors"] if tag.endswith("/text_summary")]
    found = {tag: events.Tensors(tag)[-1].tensor_proto.string_val[0].decode() for tag in tags}
    return {tag.removesuffix("/text_summary"): text for tag, text in found.items()}


def count_of(pixels, color):
    return int((np.asarray(pixels) == color).all(axis=-1).sum())
