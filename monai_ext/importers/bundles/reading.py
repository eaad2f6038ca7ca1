"""A bundle's folder as a model's config and a checkpoint."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_ext.errors import InputError
from monai_ext.importers.bundles import metadata
from monai_ext.importers.bundles.classifiers import classifies, decision_of
from monai_ext.importers.bundles.document import Document, as_list, name_of, texts_in
from monai_ext.importers.bundles.entries import config_files, override, read_entries
from monai_ext.importers.bundles.evaluator import Parts, parts_of
from monai_ext.importers.bundles.postprocessing import carried_postprocessing
from monai_ext.importers.bundles.preprocessing import carried_preprocessing
from monai_ext.importers.bundles.regions import region_sections
from monai_ext.importers.bundles.weights import weights_of
from monai_ext.importers.imported import Imported
from monai_ext.models.config import read_config
from monai_ext.models.model import channels_of
from monai_ext.wording import counted

_NNUNET = re.compile(r"\bnnunetv2\b|\bapps\.nnunet\b|get_nnunet_\w+|ModelnnUNetWrapper")
_ONE_SLICE = {"_target_": "SqueezeDimd", "keys": "image", "dim": -1, "update_meta": False}


def read_bundle(
    folder: Path, weights: Path | None, names: Sequence[Path], overrides: Mapping[str, Any], *, trust: bool
) -> Imported:
    """``names`` are its config files, if they are not the usual one."""
    files = config_files(folder, names)
    entries, source = read_entries(files), files[-1]
    if any(_NNUNET.search(text) for text in texts_in([entries.get("network"), entries.get("network_def")])):
        raise InputError(
            f"{source}: this bundle wraps nnU-Net; pack the nnU-Net results folder that it was made from, which has "
            "plans.json, dataset.json and fold_*/checkpoint_final.pth"
        )
    try:
        entries["bundle_root"] = os.path.abspath(folder)
        override(entries, overrides)
        document = Document(folder, entries, trust=trust)
        parts = parts_of(document)
        sections = _sections(document, parts)
        config = read_config(document.code.stored(sections) if document.code else sections)
        loaders = [handler for handler in parts.handlers if name_of(handler) == "CheckpointLoader"]
        checkpoint, key = weights_of(document, loaders, parts.network, weights)
    except RecursionError:
        raise InputError(f"{source}: its references have no end") from None
    except InputError as error:
        raise InputError(
            f"{source}: {error}. You can change the bundle's entries with --set or --config-file, or write a model's "
            "config and use pack --config"
        ) from error
    return Imported(str(source), config, checkpoint, document.notes, key)


def _sections(document: Document, parts: Parts) -> dict[str, Any]:
    network, inferer = document.whole(parts.network, "network_def"), document.whole(parts.inferer, "inferer")
    given, output = metadata.read_formats(document.folder)
    inputs = channels_of(network) or given.channels or 1
    outputs = metadata.output_channels(network) or len(output.names)
    if not outputs:
        raise InputError(f"neither its network nor {metadata.FILE} tells how many classes there are")
    before = list(document.steps(parts.preprocessing, "preprocessing"))
    after = list(document.steps(parts.postprocessing, "postprocessing"))
    how = name_of(inferer) if inferer else "SimpleInferer"
    names = [how, *(step.name for step in after), *map(name_of, parts.handlers)]
    is_classifier = classifies(network, names, output, outputs)
    dims = 3 if how == "SliceInferer" else metadata.spatial_dims(network, given)
    if dims == 1 or (dims == 2 and not is_classifier):
        raise InputError(f"it takes {dims}D images, and a model segments 3D scans")

    keys = [key for step in before for key in (*step.keys, *as_list(step.written.get("name", [])))]
    image = "image" if "image" in keys or "evaluator" in document.entries or not keys else keys[0]
    carried, loaded = carried_preprocessing(document, before, image, inputs, dims)
    config = {"network": network, "preprocessing": [ours for _, ours in carried]}
    if len(loaded) > inputs and not any("result" in ours or "." in ours["_target_"] for _, ours in carried):
        raise InputError(f"it joins {', '.join(loaded)}, and its network takes {counted(inputs, 'channel')}")
    if len(loaded) > 1:
        config["image_columns"] = loaded
    elif inputs > 1 and (channels := given.each_of(inputs)):
        document.notes.append(f"give each scan's channels in this order: {', '.join(channels)}")
    if dims == 2:
        config["preprocessing"].insert(0, dict(_ONE_SLICE))
        document.notes.append("this is a 2D model: it takes scans of one slice, and no PNG or JPEG file")

    if is_classifier:
        if how != "SimpleInferer":
            raise InputError(f"its inferer is {how}, and a classifier gives its network the whole image")
        config |= decision_of(document, after, outputs)
        config["classes"] = metadata.class_names(output, outputs, "0", document.notes)
    else:
        steps, merging = carried_postprocessing(document, after, before, carried, outputs, output)
        config |= {"task": "segmentation", "inferer": inferer, "postprocessing": steps}
        if merging:
            config |= region_sections(document, merging, network, outputs, output)
        else:
            config["classes"] = metadata.class_names(output, outputs, "background", document.notes)
    return {key: value for key, value in config.items() if value is not None}
