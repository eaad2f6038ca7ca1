"""Fast training pipelines, truthful TensorBoard handlers, and 3D classification and segmentation for MONAI.

`index`, `train`, `pack`, `predict` and `evaluate` are the commands of the same names, with each flag as a keyword.
Every subpackage of MONAI resolves under this one. Importing it loads neither torch nor MONAI, until one is used.
"""

from typing import TYPE_CHECKING

from monai_ext._monai.fall_through import stand_for_monai as _stand_for_monai
from monai_ext.registry.components import register_on_demand as _register_on_demand

if TYPE_CHECKING:
    from monai_ext.importers.packing import pack as pack
    from monai_ext.importers.packing import pack_bundle as pack_bundle
    from monai_ext.importers.packing import pack_nnunet as pack_nnunet
    from monai_ext.jobs.evaluation import evaluate as evaluate
    from monai_ext.jobs.indexing import index as index
    from monai_ext.jobs.outcome import Outcome as Outcome
    from monai_ext.jobs.prediction import predict as predict
    from monai_ext.training.run import train as train

_register_on_demand(
    *("monai_ext.transforms", "monai_ext.handlers", "monai_ext.inferers"),
    *(f"monai_ext.models.networks.{name}" for name in ("small_convnet", "small_unet", "nnunet", "selected_outputs")),
    classification="monai_ext.classification.task",
    multilabel="monai_ext.classification.multilabel.task",
    regression="monai_ext.classification.regression.task",
    segmentation="monai_ext.segmentation.task",
)

__getattr__ = _stand_for_monai(
    index="monai_ext.jobs.indexing",
    train="monai_ext.training.run",
    pack="monai_ext.importers.packing",
    pack_bundle="monai_ext.importers.packing",
    pack_nnunet="monai_ext.importers.packing",
    predict="monai_ext.jobs.prediction",
    evaluate="monai_ext.jobs.evaluation",
    Outcome="monai_ext.jobs.outcome",
)
