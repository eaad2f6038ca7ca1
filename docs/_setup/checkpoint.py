# Write config.yaml and checkpoint.pt for an untrained classifier.
from pathlib import Path

import torch

from monai_ext.classification import SmallConvNet

torch.save(SmallConvNet(channels=[8, 8], strides=[2, 2]).state_dict(), "checkpoint.pt")
Path("config.yaml").write_text("""
classes: [control, patient]
network: {_target_: SmallConvNet, channels: [8, 8], strides: [2, 2]}
preprocessing: [{_target_: Orientationd, keys: image, axcodes: RAS}]
""")
