# Write an untrained UNet as a MONAI bundle, pack it as "segmenter", and list the scan in masks.csv.
import json
from pathlib import Path

import torch

from monai_ext import pack_bundle, registry

unet = {"_target_": "UNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 3, "channels": [4, 8], "strides": [2]}
load = {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True}
orient = {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"}
outputs = {"pred": {"channel_def": {0: "background", 1: "core", 2: "spot"}}}

bundle = Path("segmenter_bundle")
(bundle / "configs").mkdir(parents=True)
(bundle / "models").mkdir()
(bundle / "configs/inference.json").write_text(json.dumps({"network": unet, "preprocessing": [load, orient]}))
(bundle / "configs/metadata.json").write_text(json.dumps({"network_data_format": {"outputs": outputs}}))
torch.save(registry.build(unet).state_dict(), bundle / "models/model.pt")

pack_bundle(bundle, "segmenter")
Path("masks.csv").write_text("image,label\nhead.nii.gz,mask.nii.gz\n")
