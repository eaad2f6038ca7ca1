"""A mask for each scan.

`demo` is the command ``demo --task segmentation``. `train`, `pack`, `pack_bundle`, `pack_nnunet`, `predict` and
`evaluate` are those of ``monai_ext``.
"""

from monai_ext.importers.packing import pack, pack_bundle, pack_nnunet
from monai_ext.jobs.evaluation import evaluate
from monai_ext.jobs.prediction import predict
from monai_ext.models.networks.nnunet import NnUNet
from monai_ext.models.networks.selected_outputs import SelectedOutputs
from monai_ext.models.networks.small_unet import SmallUNet
from monai_ext.segmentation.demonstration.run import demo
from monai_ext.training.run import train

__all__ = [
    "NnUNet",
    "SelectedOutputs",
    "SmallUNet",
    "demo",
    "evaluate",
    "pack",
    "pack_bundle",
    "pack_nnunet",
    "predict",
    "train",
]
