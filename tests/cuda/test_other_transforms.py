"""The dict transforms that the shared lists of calls leave out. A new class joins these tests by itself."""

import math

import monai.transforms
import numpy as np
import pytest
import torch

import monai_ext.transforms
from monai_ext.registry.signatures import parameters_of
from tests.cuda.comparing import assert_no_more_work, assert_same, measured, on_card
from tests.transforms.cases import SHAPES, calls, noisy_sample, quiet, value_calls
from tests.transforms.test_any_input import NEEDED

pytestmark = quiet
LARGE = math.prod(SHAPES[3]) // 8
ELSEWHERE = {"Invertd", "LoadImaged", "SaveImaged", "ProbNMSd"}
ELSEWHERE |= {name for name, _ in calls(2) + calls(3) + value_calls(3)}
OURS = [name for name, kind in vars(monai_ext.transforms).items() if getattr(kind, "__name__", "") == name]
NAMES = [
    name
    for name in sorted(set(OURS) - ELSEWHERE)
    if isinstance(base := getattr(monai.transforms, name, None), type)
    and issubclass(base, monai.transforms.MapTransform)
]
REQUIRED = NEEDED | {"keys": "image", "spatial_size": SHAPES[3], "patch_size": (8, 7, 6), "indices": (0, 2, 1, 3)}
REQUIRED |= {"threshold": 0.5, "name": "image", "label_key": "label", "func": torch.neg}
LABEL = {"keys": "label"}
GIVEN = {
    "Activationsd": {"softmax": True},
    "AsDiscreted": {"argmax": True, "to_onehot": 2},
    "ClassesToIndicesd": LABEL | {"num_classes": 8},
    "ConcatItemsd": {"keys": ["image", "label"]},
    "ConvertToMultiChannelBasedOnBratsClassesd": LABEL,
    "FgBgToIndicesd": LABEL | {"image_key": "image"},
    "FillHolesd": LABEL,
    "KeepLargestConnectedComponentd": LABEL,
    "MapLabelValued": LABEL | {"orig_labels": [3, 7], "target_labels": [1, 2]},
    "MaskIntensityd": {"mask_key": "label"},
    "RandCoarseDropoutd": {"spatial_size": 4},
    "RandCoarseShuffled": {"spatial_size": 4},
    "RandSmoothDeformd": {"device": "cuda"},
}
# MONAI's write into their input, and may touch little of it. Ours leave it alone, which takes a copy.
COPYING = {
    "FillHolesd",
    "KeepLargestConnectedComponentd",
    "RandCoarseDropoutd",
    "RandCoarseShuffled",
    "RandRicianNoised",
}


def built(library, name):
    parameters = parameters_of(getattr(monai.transforms, name))
    arguments = {
        key: REQUIRED[key] for key in REQUIRED.keys() & parameters if parameters[key].default is parameters[key].empty
    }
    arguments |= {"prob": 1.0} if "prob" in parameters else {}
    return getattr(library, name)(**arguments | GIVEN.get(name, {}))


@pytest.mark.parametrize("name", NAMES)
def test_monais_result_for_no_more_work(name):
    sample = on_card({key: value.float() for key, value in noisy_sample(2 if name == "GridSplitd" else 3).items()})
    results, work = measured(built(monai_ext.transforms, name), sample, LARGE)
    expected, monais = measured(built(monai.transforms, name), sample, LARGE)
    arrays = [key for key, value in expected[0].items() if isinstance(value, torch.Tensor)]
    assert [results[0][key].device for key in arrays] == [expected[0][key].device for key in arrays]
    assert_same(results, expected, arrays)
    if name in COPYING:
        work.names["clone"] -= len(results)
        work.traffic -= len(results) * 2 * sample[GIVEN.get(name, {}).get("keys", "image")].nbytes
    assert_no_more_work(work, monais)


def test_a_scan_is_saved_from_the_card_and_loaded_onto_it(tmp_path):
    t, sample = monai_ext.transforms, on_card(noisy_sample(3))
    t.SaveImaged("label", output_dir=tmp_path, print_log=False)(sample)
    load = t.Compose([t.LoadImaged("label", ensure_channel_first=True), t.EnsureTyped("label", device="cuda")])
    label = load({"label": next(tmp_path.rglob("*.nii.gz"))})["label"]
    assert label.is_cuda
    assert label.equal(sample["label"])
    np.testing.assert_allclose(label.affine, sample["label"].affine, atol=1e-5)
