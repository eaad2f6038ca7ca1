"""The recipes as other libraries would have them. They draw their own parameters, so results are not compared.

Each starts from the prepared scan in memory and ends with a stacked batch. batchgeneratorsv2 has no sampler, so its
patches are cut as nnU-Net cuts them, around places that were listed beforehand. It gets a local brightness gradient
for the bias field, and TorchIO a low resolution along one axis.
"""

import collections
import functools
import random
from importlib.metadata import version

import numpy as np
import SimpleITK as sitk
import torch
import torchio as tio
from batchgeneratorsv2.transforms.intensity.brightness import (
    BrightnessAdditiveTransform,
    MultiplicativeBrightnessTransform,
)
from batchgeneratorsv2.transforms.intensity.gamma import GammaTransform
from batchgeneratorsv2.transforms.intensity.gaussian_noise import GaussianNoiseTransform
from batchgeneratorsv2.transforms.local.brightness_gradient import BrightnessGradientAdditiveTransform
from batchgeneratorsv2.transforms.noise.gaussian_blur import GaussianBlurTransform
from batchgeneratorsv2.transforms.spatial.low_resolution import SimulateLowResolutionTransform
from batchgeneratorsv2.transforms.spatial.mirroring import MirrorTransform
from batchgeneratorsv2.transforms.spatial.rot90 import Rot90Transform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from batchgeneratorsv2.transforms.utils.random import RandomTransform

import monai_ext.transforms as ours
from benchmarks.harness import KEYS, header, median_times, ms, row
from benchmarks.pipelines import drain
from benchmarks.recipes import RECIPES, ct_steps, loader_of

CUBE, SLAB = (96, 96, 96), (128, 128, 96)
PATCHES = {
    "spleen": (CUBE, 4),
    "btcv": (CUBE, 4),
    "dynunet": (SLAB, 2),
    "heavy": (CUBE, 2),
    "brats": ((160, 192, 144), 1),
}
ALL_AXES = (0, 1, 2)


def batchgenerators_steps(name: str) -> list[tuple[object, float]] | None:
    def moving(size, **motion):
        return SpatialTransform(size, 0, False, mode_seg="nearest", **motion)

    blur, noise = GaussianBlurTransform((0.5, 1.15)), GaussianNoiseTransform((0, 0.1))
    mirror = MirrorTransform(ALL_AXES), 1
    return {
        "spleen": [],
        "btcv": [
            *((MirrorTransform((axis,)), 0.2) for axis in ALL_AXES),
            (Rot90Transform(1, (1, 2, 3), {0, 1}), 0.1),
            (BrightnessAdditiveTransform(0, 0.05), 0.5),
        ],
        "dynunet": [
            (moving(SLAB, p_scaling=1, scaling=(0.9, 1.2)), 0.15),
            *((step, 0.15) for step in (noise, blur, MultiplicativeBrightnessTransform((0.7, 1.3), True))),
            mirror,
        ],
        "heavy": [
            (moving(CUBE, p_rotation=1, rotation=(-0.3, 0.3), p_scaling=1, scaling=(0.9, 1.1)), 0.5),
            (blur, 0.3),
            (BrightnessGradientAdditiveTransform((20, 60)), 0.3),
            (SimulateLowResolutionTransform((0.5, 1), True, True, None), 0.3),
            (GammaTransform((0.7, 1.5), 0, True, 1, 0), 0.3),
            (noise, 0.3),
            mirror,
        ],
    }.get(name)


def by_batchgenerators(name: str, scan: dict):
    if (steps := batchgenerators_steps(name)) is None:
        return None
    chain, (size, count) = ComposeTransforms([RandomTransform(*step) for step in steps]), PATCHES[name]
    image, label = scan["image"].as_tensor(), scan["label"].as_tensor().to(torch.int16)
    places, room = np.argwhere(label[0].numpy()), np.subtract(image.shape[1:], size)

    def patch() -> dict:
        start = random.choice(places) - np.array(size) // 2 if random.random() < 0.5 else np.random.randint(room + 1)
        box = (slice(None), *(slice(at, at + side) for at, side in zip(start.clip(0, room), size, strict=True)))
        return chain(image=image[box].clone(), segmentation=label[box].clone())

    return lambda: stacked([patch() for _ in range(count)], "image", "segmentation")


def torchio_steps(name: str) -> list:
    flips, blur = tio.RandomFlip(ALL_AXES), functools.partial(tio.RandomBlur, (0.75, 1.7))
    shift, scale = (functools.partial(tio.Lambda, f, [tio.INTENSITY]) for f in (lambda x: x + 0.1, lambda x: x * 1.1))
    affine = functools.partial(tio.RandomAffine, 0.1, default_pad_value=0)
    return {
        "spleen": [],
        "btcv": [tio.RandomFlip(ALL_AXES, 0.1), shift(p=0.5)],
        "brats": [flips, tio.ZNormalization(lambda x: x != 0), scale(), shift()],
        "dynunet": [affine(0, p=0.15), tio.RandomNoise(std=0.01, p=0.15), blur(p=0.15), scale(p=0.15), flips],
        "heavy": [
            affine(17, p=0.5),
            blur(p=0.3),
            tio.RandomBiasField(0.1, p=0.3),
            tio.RandomAnisotropy(downsampling=(1.1, 2), p=0.3),
            tio.RandomGamma(p=0.3),
            tio.RandomNoise(std=0.1, p=0.3),
            flips,
        ],
        "prepare": [
            tio.ToCanonical(),
            tio.Resample(1.5),
            tio.Clamp(-175, 250),
            tio.RescaleIntensity(in_min_max=(-175, 250)),
        ],
        "tutorial": [tio.RescaleIntensity(), tio.Resize(96)],
    }[name]


def by_torchio(name: str, scan: dict, files: dict):
    chain = tio.Compose(torchio_steps(name), copy=False)
    if name not in PATCHES:
        kinds = {"image": tio.ScalarImage} | ({"label": tio.LabelMap} if name == "prepare" else {})
        return lambda: stacked([chain(tio.Subject({key: kind(files[key]) for key, kind in kinds.items()}))], *kinds)
    image, label, affine = scan["image"].as_tensor(), scan["label"].as_tensor(), scan["image"].affine.numpy()
    subject = tio.Subject(
        image=tio.ScalarImage(tensor=image, affine=affine), label=tio.LabelMap(tensor=label, affine=affine)
    )
    size, count = PATCHES[name]
    sampler = tio.UniformSampler(size) if name == "brats" else tio.LabelSampler(size, "label")
    return lambda: stacked([chain(patch) for patch in sampler(subject, count)], *KEYS)


def stacked(patches: list, *keys: str) -> list[torch.Tensor]:
    return [torch.stack([patch[key].data for patch in patches]) for key in keys]


def repeated(read, count: int) -> None:
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    collections.deque((read() for _ in range(count)), maxlen=1)  # A loop holds its batch while the next is made.


def run(scans, names, rounds: int) -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    print(", ".join(f"{name} {version(name)}" for name in ("batchgeneratorsv2", "torchio")), end="\n\n")
    header("Recipe", "Ours (ms)", "batchgeneratorsv2", "TorchIO")
    for name in (name for name in names if name != "disk"):
        recipe = RECIPES[name]
        files = getattr(scans, recipe.scan)
        scan = ours.Compose(ct_steps(ours)[: None if recipe.scan == "ct" else 3])(files)
        peers = [by_batchgenerators(name, scan), by_torchio(name, scan, files)]
        runs = [functools.partial(repeated, peer, recipe.reads) for peer in peers if peer]
        fast, *others = median_times([functools.partial(drain, loader_of(name, "monai_ext", scans)), *runs], rounds)
        row(name, ms(fast / recipe.reads), *(f"{others.pop(0) / fast:.1f}×" if peer else "" for peer in peers))
