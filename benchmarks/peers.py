"""Other libraries on the same kind of work. They draw their own parameters, so their results are not compared."""

from importlib.metadata import version

import numpy as np
import SimpleITK as sitk
import torchio
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform

import monai_ext.transforms as ours
from benchmarks.harness import KEYS, SameDraw, header, median_times, ms, row, verdict
from benchmarks.transforms import PATCH, SPACING, WORK, chain

DEGREES = 17  # 0.3 radians.


def warp() -> ours.RandWarpd:
    motion = {"rotate_range": 0.3, "scale_range": (0.9, 1.1), "deform_range": (4, 8)}
    return ours.RandWarpd(KEYS, PATCH, label_keys="label", center="random", **motion)


def by_batchgenerators(head: dict):
    deformation = {"p_elastic_deform": 1, "elastic_deform_scale": (0.1, 0.2), "elastic_deform_magnitude": (4, 8)}
    motion = {"p_rotation": 1, "rotation": (-0.3, 0.3), "p_scaling": 1, "scaling": (0.9, 1.1)}
    transform = SpatialTransform(PATCH, 64, True, mode_seg="nearest", **deformation, **motion)
    return lambda: transform(image=head["image"].as_tensor(), segmentation=head["label"].as_tensor())


def by_torchio(head: dict, *transforms):
    image, label = (head[key].as_tensor() for key in KEYS)
    affine = head["image"].affine.numpy()

    def run() -> torchio.Subject:
        scan, mask = torchio.ScalarImage(tensor=image, affine=affine), torchio.LabelMap(tensor=label, affine=affine)
        return torchio.Compose(transforms, copy=False)(torchio.Subject(image=scan, label=mask))

    return run


def by_simpleitk(head: dict, mine, deforms: bool):
    """Resample by the matrix that ours drew. Its images are made beforehand, and stay images."""
    result = SameDraw(mine, head)()["image"]
    matrix = np.linalg.solve(head["image"].affine.numpy(), result.affine.numpy())
    size = result.shape[:0:-1]  # SimpleITK counts axes from the last.
    transform = sitk.AffineTransform(matrix[2::-1, 2::-1].ravel().tolist(), matrix[2::-1, 3].tolist())
    if deforms:
        spline = sitk.BSplineTransformInitializer(sitk.Image(size, sitk.sitkUInt8), [4, 4, 4])
        spline.SetParameters(np.random.default_rng(0).uniform(-6, 6, spline.GetNumberOfParameters()).tolist())
        transform = sitk.CompositeTransform([transform, spline])
    images = [sitk.GetImageFromArray(head[key].numpy()[0]) for key in KEYS]
    modes = sitk.sitkLinear, sitk.sitkNearestNeighbor
    return lambda: [sitk.Resample(image, size, transform, mode) for image, mode in zip(images, modes, strict=True)]


def run(head: dict, rounds: int) -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    print(", ".join(f"{name} {version(name)}" for name in ("torchio", "SimpleITK", "batchgeneratorsv2")), end="\n\n")
    affine = torchio.RandomAffine(0.1, DEGREES, 10, default_pad_value=0)
    rotation = torchio.RandomAffine(0, DEGREES, default_pad_value=0)
    crop, elastic = torchio.CropOrPad(PATCH), torchio.RandomAffineElasticDeformation(affine_kwargs={"degrees": DEGREES})
    built = {name: build(ours) for name, _, build in WORK}
    # TorchIO crops first where it can, which is its fastest way although it loses the patch's corners.
    work = {
        "RandAffined, zeros padding": [affine],
        "RandAffined to 128³": [crop, affine],
        "RandRotated": [rotation],
        "Spacingd to 1.5×1.5×2 mm": [torchio.Resample(SPACING)],
        "Rand3DElasticd to 128³": [crop, elastic],
        "RandZoomd, trilinear": [torchio.RandomAffine(0.1, 0, default_pad_value=0)],
        "Resized to 96³, area": [torchio.Resize(96)],
        "Five-step lazy chain": [torchio.Resample(1.2), torchio.Flip(0), crop, affine],
        "RandWarpd to 128³, deformed": [crop, elastic],
    }
    built |= {"Five-step lazy chain": chain(ours, lazy=True), "RandWarpd to 128³, deformed": warp()}

    header("Work", "Ours (ms)", "TorchIO", "SimpleITK", "Target")
    for name, steps in work.items():
        mine = built[name]
        runs = [SameDraw(mine, head), by_torchio(head, *steps), by_simpleitk(head, mine, elastic in steps)]
        fast, *others = median_times(runs, rounds)
        row(name, ms(fast), *(f"{other / fast:.1f}×" for other in others), verdict(min(others) / fast, 1))

    print()
    header("Work", "batchgeneratorsv2 (ms)", "Ours (ms)", "Ratio", "Target")
    slow, fast = median_times([by_batchgenerators(head), SameDraw(warp(), head)], rounds)
    row("RandWarpd to 128³, deformed", ms(slow), ms(fast), f"{slow / fast:.1f}×", verdict(slow / fast, 12))
