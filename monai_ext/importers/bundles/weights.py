"""The checkpoint that a bundle's CheckpointLoader reads, and which entry of it goes into the network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import Document
from monai_ext.models.weights import is_safetensors, read_torch_file


def weights_of(
    document: Document, loaders: Sequence[Mapping[str, Any]], network: Mapping[str, Any], given: Path | None
) -> tuple[Path, str | None]:
    """The file, and the key if it has one. A loader that is switched off still says where the weights would be."""
    chosen = [loader for loader in loaders if not document.is_disabled(loader)] or loaders[:1]
    if not chosen:
        return given or document.folder / "models" / "model.pt", None
    paths = {given or _path(document, loader) for loader in chosen}
    if len(paths) > 1:
        raise InputError(f"it loads {' and '.join(sorted(path.name for path in paths))}; choose one with --weights")
    path, key = paths.pop(), _key(document, chosen[-1], network)
    if not path.is_file() or is_safetensors(path):
        return path, None
    checkpoint = read_torch_file(path)
    return path, key if isinstance(checkpoint, Mapping) and isinstance(checkpoint.get(key), Mapping) else None


def _path(document: Document, loader: Mapping[str, Any]) -> Path:
    """A path on its author's machine is looked for in the bundle's ``models``."""
    path = str(document.followed(loader.get("load_path"), "CheckpointLoader.load_path"))
    _, models, name = path.rpartition("models/")
    found = document.inside(path) or (document.inside(models + name) if models else None)
    if found is None:
        raise InputError(f"load_path is {path!r:.80}, which is not in its folder; pass --weights")
    return found


def _key(document: Document, loader: Mapping[str, Any], network: Mapping[str, Any]) -> str | None:
    targets = document.followed(loader.get("load_dict"), "CheckpointLoader.load_dict")
    if not isinstance(targets, Mapping):
        return None
    for key, target in targets.items():
        if document.followed(target, f"CheckpointLoader.load_dict.{key}") == network:
            return key
    raise InputError("its CheckpointLoader's load_dict does not name the network that it runs")
