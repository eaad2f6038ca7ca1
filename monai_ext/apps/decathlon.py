"""The dataset that most of MONAI's segmentation tutorials train on."""

import monai.apps

from monai_ext.data import CacheDataset


class DecathlonDataset(monai.apps.DecathlonDataset, CacheDataset):
    """A task of the Medical Segmentation Decathlon, kept as `monai_ext.data.CacheDataset` keeps its scans.

    >>> import json, pathlib
    >>> (task := pathlib.Path("Task04_Hippocampus")).mkdir()
    >>> about = dict.fromkeys("name description reference licence tensorImageSize modality labels".split())
    >>> about |= {"numTraining": 1, "numTest": 0}
    >>> cases = [{"image": "../head.nii.gz", "label": "../mask.nii.gz"}]
    >>> _ = (task / "dataset.json").write_text(json.dumps({"training": cases} | about))
    >>> from monai_ext.transforms import LoadImaged
    >>> load = LoadImaged(["image", "label"], ensure_channel_first=True)
    >>> DecathlonDataset(".", task.name, "training", load, progress=False)[0]["image"].ndim
    4
    """
