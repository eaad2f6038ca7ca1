"""The MNI152 template and its tissue maps, which nilearn's wheel carries."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from monai_ext.errors import InputError

CREDIT = """\
Template: ICBM 2009a Nonlinear Symmetric (Fonov et al. 2009 and 2011; Collins et al. 1999), from the Montreal
Neurological Institute at McGill University, as distributed with nilearn.
"""

_FILE = "datasets/data/mni_icbm152_{}_tal_nlin_sym_09a_converted.nii.gz"


def template_path(kind: Literal["t1", "gm", "wm"] = "t1") -> Path:
    """The scan, or the probabilities of grey or white matter from 0 to 255. Importing nilearn would take seconds."""
    spec = find_spec("nilearn")
    path = Path(spec.origin).parent / _FILE.format(kind) if spec and spec.origin else None
    if path is None or not path.is_file():
        raise InputError("the demo needs the brain template in nilearn; run: pip install nilearn")
    return path
