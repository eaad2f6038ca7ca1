"""Pack the model zoo's bundles as they are, and compare each model's results with those of the bundle under MONAI.

A bundle is a program: this runs its expressions and its scripts. The zoo's repository has no weights, so each bundle
is copied to a scratch folder and gets seeded ones there.
"""

import argparse
import contextlib
import csv
import functools
import io
import json
import logging
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import monai
import nibabel
import numpy as np
import torch
from monai.bundle import ConfigParser
from monai.transforms import InvertibleTransform, NormalizeIntensity, ResizeWithPadOrCrop, Spacingd
from PIL import Image

import monai_ext
from benchmarks.outside.bundles import scripts_of
from monai_ext.errors import InputError
from monai_ext.io import read_scan
from monai_ext.registry.signatures import parameters_of

VARIANTS = {"wholeBody_ct_segmentation": [{"displayable_configs#highres": False}]}


def chosen(zoo: Path) -> Iterator[tuple[Path, dict]]:
    """The bundles that segment 3D scans without prompts, or that classify, with their first input's format."""
    for path in sorted(zoo.glob("*/configs/metadata.json")):
        bundle, formats = path.parents[1], json.loads(path.read_text()).get("network_data_format")
        if formats and any(path.parent.glob("inference.*")):
            given = next(iter(formats["inputs"].values()))
            segments = bundle.name.endswith(("_segmentation", "_annotation", "_anatomy", "segmentation_template"))
            classifies = "classification" in bundle.name and "segmentation" not in bundle.name
            if classifies or (segments and len(given.get("spatial_shape", ())) == 3):
                yield bundle, given


def parser_of(bundle: Path, overrides: dict, changes: list[str]) -> ConfigParser:
    """The bundle's own config, but for what keeps it from running here. Those parts are added to ``changes``."""
    entries = ConfigParser.load_config_file(next((bundle / "configs").glob("inference.*")))
    if "torch.device('cuda')" in (text := json.dumps(entries)):
        entries = json.loads(text.replace("torch.device('cuda')", "torch.device('cpu')"))
        changes.append("CPU")
    network = entries["network_def"]
    if "img_size" in network and "img_size" not in parameters_of(getattr(monai.networks.nets, network["_target_"])):
        del network["img_size"]
        changes.append("no `img_size`")
    parser = ConfigParser(entries)
    parser.update({"bundle_root": str(bundle), "dataloader#num_workers": 0, **overrides})
    return parser


def seed_architecture(bundle: Path) -> None:
    """A DiNTS bundle also loads the result of its search, which holds NumPy arrays."""
    parser = parser_of(bundle, {}, [])
    if "arch_ckpt_path" in parser:
        torch.manual_seed(0)
        sizes = {name: parser["dints_space"][name] for name in ("num_blocks", "num_depths", "use_downsample")}
        search = monai.networks.nets.TopologySearch(channel_mul=1 / 16, **sizes)
        codes = dict(zip(("node_a", "arch_code_a", "arch_code_c"), search.decode(), strict=False))
        torch.save(
            {name: np.asarray(code) for name, code in codes.items()}, parser.get_parsed_content("arch_ckpt_path")
        )


def write_case(parser: ConfigParser, source: Path, given: dict, folder: Path) -> tuple[dict, Path]:
    """The middle of a real scan, in two windows at most. Return the bundle's item, and what `predict` gets."""
    scan, steps = read_scan(source), parser.get_parsed_content("preprocessing").transforms
    voxels, affine, keys = scan.numpy()[0], scan.affine.numpy(), [key for key in steps[0].keys if key != "label"]
    if len(given["spatial_shape"]) == 2:
        plane = voxels[..., voxels.shape[2] // 2]
        planes = [(255 * ((plane - plane.min()) / np.ptp(plane)) ** (1 + n / 2)) for n in range(given["num_channels"])]
        picture = np.stack(planes, -1).astype(np.uint8)
        Image.fromarray(picture.swapaxes(0, 1).squeeze()).save(folder / "slice.png")
        nibabel.Nifti1Image(picture[:, :, None], np.eye(4)).to_filename(folder / "slice.nii.gz")
        return {keys[0]: str(folder / "slice.png"), "label": 0}, folder / "slice.nii.gz"

    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    wanted = next((step.spacing_transform.pixdim for step in steps if isinstance(step, Spacingd)), spacing)
    window = np.array(parser["inferer"].get("roi_size", [128] * 3))
    share = (1.1, 0.9, 0.9) if window.max() <= 96 else (1, 1, 1)
    size = np.minimum(window * share * wanted / spacing, voxels.shape).astype(int)
    size = size if "roi_size" in parser["inferer"] else size // 8 * 8
    box = tuple(slice((whole - part) // 2, (whole + part) // 2) for whole, part in zip(voxels.shape, size, strict=True))
    crop = nibabel.Nifti1Image(voxels, affine).slicer[box]
    is_joined = len(keys) > 1 or not any("EnsureChannelFirst" in type(step).__name__ for step in steps)
    files = [folder / f"case_{number:04}.nii.gz" for number in range(given["num_channels"] if is_joined else 1)]
    for number, file in enumerate(files):  # Further channels are the scan, moved a little more each.
        nibabel.Nifti1Image(np.roll(crop.dataobj, 3 * number, number % 3), crop.affine).to_filename(file)
    names = [str(file) for file in files]
    item = dict(zip(keys, names, strict=True)) if len(keys) == len(files) else {keys[0]: names}
    columns = keys if len(keys) == len(files) else [f"channel{number}" for number in range(len(files))]
    (folder / "case.csv").write_text(f"{','.join(columns)}\n{','.join(names)}\n")
    if "label" in steps[0].keys:
        item["label"] = str(shutil.copy(files[0], folder / "label.nii.gz"))
    return item, folder / "case.csv" if is_joined else files[0]


@torch.no_grad()
def seed_weights(parser: ConfigParser, item: dict) -> None:
    """The last layer is scaled to give each class logits of one mean and spread on this scan, so that all are drawn."""
    torch.manual_seed(0)
    network = parser.get_parsed_content("network").eval()
    image = torch.as_tensor(parser.get_parsed_content("preprocessing")(dict(item))["image"])
    if image.ndim == 4:
        calls = []
        layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv3d | torch.nn.ConvTranspose3d)]
        hooks = [layer.register_forward_hook(lambda *call: calls.__setitem__(slice(None), [call])) for layer in layers]
        size = 96 if "." in parser["network_def#_target_"].removeprefix("monai.networks.nets.") else 64
        network(ResizeWithPadOrCrop(size)(image).as_tensor()[None].float())
        ((layer, _, output),) = calls
        spread, mean = torch.std_mean(output[0].flatten(1), 1)
        layer.weight.movedim(int(layer.transposed), -1).div_(spread)
        layer.bias.sub_(mean).div_(spread)
        for hook in hooks:
            hook.remove()
    loaders = [parser.get("checkpointloader"), *parser.get("handlers", parser.get("val_handlers"))]
    parser["weights"] = next(each["load_path"] for each in loaders if each and each["_target_"] == "CheckpointLoader")
    torch.save({"model": network.state_dict()}, parser.get_parsed_content("weights", lazy=False))


def under_monai(parser: ConfigParser, item: dict, out: Path, changes: list[str]) -> np.ndarray | nibabel.Nifti1Image:
    """The mask that the bundle saves, or the softmax of what its evaluator gets from its network."""
    parser.update({"dataset#data": [item], "output_dir": str(out), "dataset_dir": str(out.parent)})
    outputs = []
    with contextlib.ExitStack() as stack:
        steps = json.dumps([parser["preprocessing"], parser["postprocessing"]])
        if issubclass(NormalizeIntensity, InvertibleTransform) and "NormalizeIntensity" in steps and "Invertd" in steps:
            stack.enter_context(mock.patch.object(NormalizeIntensity, "inverse", _only_forget))
            changes.append("normalisation not undone")
        network = parser.get_parsed_content("network")
        network.register_forward_hook(lambda *call: outputs.append(call[2]) if call[2].ndim == 2 else None)
        for script in ("initialize", "run", "evaluating", "inference"):
            if script in parser:
                parser.get_parsed_content(script)
    if outputs:
        return outputs[0][0].double().softmax(0).numpy()
    return nibabel.load(*out.rglob("case*.nii.gz"))


def _only_forget(transform: NormalizeIntensity, data: torch.Tensor) -> torch.Tensor:
    transform.pop_transform(data)
    return data


def packed(bundle: Path, model: Path, overrides: dict) -> bool:
    """Return whether it needed trust."""
    try:
        monai_ext.pack_bundle(bundle, model, overrides=overrides)
    except InputError as error:
        if "--trust" not in str(error):
            raise
        monai_ext.pack_bundle(bundle, model, overrides=overrides, trust=True)
        return True
    return False


def compared(theirs: np.ndarray | nibabel.Nifti1Image, out: Path) -> str:
    if isinstance(theirs, np.ndarray):
        (row,) = csv.reader(out.read_text().splitlines()[1:])
        return f"probabilities differ by {abs(np.array(row[2 : 2 + len(theirs)], float) - theirs).max():.1g}"
    ours, theirs = (nibabel.as_closest_canonical(image) for image in (nibabel.load(*out.glob("*.nii.gz")), theirs))
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)
    written = np.asarray(theirs.dataobj).reshape(ours.shape)
    mask = np.rint(written)
    differing, fractions = np.count_nonzero(mask != ours.dataobj), np.count_nonzero(abs(mask - written) > 0.05)
    result = f"{differing:,} of {np.count_nonzero(mask):,} differ; {len(np.unique(mask))} values"
    return result + f"; {fractions:,} fractions rounded" * bool(fractions)


def row_of(source: Path, given: dict, overrides: dict, scans: dict[str, Path], scratch: Path) -> list[str]:
    bundle, model, changes = scratch / "bundle", scratch / "model", []
    shutil.copytree(source, bundle, ignore=shutil.ignore_patterns("models", "docs"))
    (bundle / "models").mkdir()
    name = " ".join([f"`{source.name}`", *(f"with `{key}={json.dumps(value)}`" for key, value in overrides.items())])
    try:
        monai_ext.pack_bundle(bundle, model, overrides=overrides, trust=True)
    except InputError as error:
        if "does not exist" not in str(error):
            return [name, "refused", "", str(error).partition(": ")[2].partition(". You can")[0], ""]
    modality = "CT" if "CT" in str(given.get("modality")) else "MR"
    read = functools.partial(parser_of, bundle, overrides)
    # MONAI's own run unpickles an architecture's arrays, as it did by default under the torch of its time.
    with scripts_of(bundle), mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"):
        seed_architecture(bundle)
        item, case = write_case(read([]), scans[modality], given, scratch)
        seed_weights(read([]), item)
        theirs = under_monai(read(changes), item, scratch / "theirs", changes)
    to_pack, to_predict = packed(bundle, model, overrides), False
    shutil.rmtree(bundle)
    out = scratch / ("ours.csv" if isinstance(theirs, np.ndarray) else "ours")
    columns = case.read_text().partition("\n")[0].split(",") if case.suffix == ".csv" else None
    options = {"image_column": columns, "backend": "torch"}
    try:
        monai_ext.predict(model, case, out, **options)
    except InputError as error:
        to_predict = "--trust" in str(error)
        monai_ext.predict(model, case, out, trust=to_predict, **options)
    trust = "to pack and predict" if to_predict else "to pack" if to_pack else "no"
    shape = "one slice" if isinstance(theirs, np.ndarray) else "×".join(map(str, theirs.shape[:3]))
    return [name, trust, f"{modality}, {shape}", compared(theirs, out), ", ".join(changes)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.outside.packed_bundles", description=__doc__)
    parser.add_argument("zoo", type=Path, help="the folder models in a clone of MONAI's model zoo")
    parser.add_argument("--ct", type=Path, required=True, help="an abdominal CT, in any format")
    parser.add_argument("--mr", type=Path, required=True, help="an MR scan of a head")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="the bundles so named")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(f"MONAI {monai.__version__}\n\n| Bundle | `--trust` | Scan | Result | Changed for MONAI |\n{'|---' * 5}|")
    for bundle, given in chosen(options.zoo):
        for overrides in [{}, *VARIANTS.get(bundle.name, ())] * any(text in bundle.name for text in options.only):
            with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
                row = row_of(bundle, given, overrides, {"CT": options.ct, "MR": options.mr}, Path(scratch))
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
