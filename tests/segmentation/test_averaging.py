"""Ensembles, test-time augmentation and 2D networks, against MONAI's inferers."""

import copy
import itertools
import json
from pathlib import Path

import monai
import numpy as np
import pytest
import torch

from monai_ext.cohort.label_set import LabelSet
from monai_ext.errors import InputError
from monai_ext.inferers import slabs
from monai_ext.segmentation import evaluate, predict
from monai_ext.segmentation.inference.averaging import Averaged
from monai_ext.segmentation.inference.tta import logits_in, passes_of
from monai_ext.segmentation.logits import MaskEnsemble, mean_logits
from tests.segmentation.cases import CLASSES, CONFIG, NETWORK, monais_mask, packed, rows_of, voxels_of

SCAN = "data/images/case0.nii.gz"
LABELS = LabelSet.of(dict(enumerate(CLASSES)))
AS_STORED = [{"_target_": "Orientationd", "keys": "image", "axcodes": "LPS"}]
FLAT = NETWORK | {"spatial_dims": 2}


def varied(network, count, amount=0.05):
    torch.manual_seed(1)
    members = [copy.deepcopy(network).requires_grad_(False) for _ in range(count)]
    for weight in itertools.chain(*(member.parameters() for member in members)):
        weight += amount * torch.randn_like(weight)
    return members


def ensemble(members):
    return torch.nn.ModuleDict({"members": torch.nn.ModuleList(members)})


def mean_of(members, mirrors=((),)):
    def network(x):
        return (
            torch.stack([one(x.flip(dims)).flip(dims).softmax(1) for one in members for dims in mirrors]).mean(0).log()
        )

    return network


def flat_network():
    torch.manual_seed(0)
    return monai.networks.nets.UNet(**FLAT).eval()


def slices(axis):
    inferer = {"roi_size": [16, 12], "spatial_dim": axis, "sw_batch_size": 4, "mode": "gaussian"}
    return {"network": {"_target_": "UNet", **FLAT}, "inferer": {"_target_": "SliceInferer", **inferer}}


def assert_mask(expected, out="out"):
    assert len(np.unique(expected)) > 2
    assert np.count_nonzero(voxels_of(f"{out}/case0.nii.gz") != expected) <= 1  # A tie may round either way.


@pytest.mark.parametrize("backend", ["torch", "openvino"])
def test_members_and_mirrors_give_the_mean_of_their_probabilities(network, cohort, tmp_path, backend):
    if backend == "openvino":
        pytest.importorskip("openvino")
    members = varied(network, 2)
    model = packed(ensemble(members), tmp_path, members=2, mirror_axes=[2])
    assert predict(model, SCAN, "out", tta=2, backend=backend).backend == backend
    assert_mask(monais_mask(mean_of(members, [(), (4,)]), SCAN))
    assert (voxels_of("out/case0.nii.gz") != monais_mask(mean_of(members), SCAN)).sum() > 20


@pytest.mark.parametrize(("axis", "backend"), [(0, "torch"), (1, "openvino"), (2, "torch")])
def test_a_2d_network_gives_the_mask_of_monais_slice_inferer(cohort, tmp_path, axis, backend):
    if backend == "openvino":
        pytest.importorskip("openvino")
    model = packed(network := flat_network(), tmp_path, **slices(axis))
    assert predict(model, SCAN, "out", backend=backend).backend == backend
    assert_mask(monais_mask(network, SCAN, **slices(axis)))
    assert "agreement" not in rows_of(Path("out/volumes.csv"))[0]


def test_a_2d_ensemble_is_mirrored_only_in_its_plane(cohort, tmp_path):
    members = varied(flat_network(), 2)
    model = packed(ensemble(members), tmp_path, members=2, mirror_axes=[1, 2], **slices(1))
    predict(model, SCAN, "out", tta=2, backend="torch")
    assert_mask(monais_mask(mean_of(members, [(), (3,)]), SCAN, **slices(1)))


@pytest.mark.parametrize("axis", [None, 2])
def test_agreement_counts_each_voxel_of_the_scan_once(cohort, tmp_path, monkeypatch, axis):
    """These networks see one voxel at a time, so their masks do not depend on the windows, which are padded."""
    monkeypatch.setattr(slabs, "MOST_BYTES", 10_000)
    arguments = (FLAT if axis else NETWORK) | {"strides": [1], "kernel_size": 1, "up_kernel_size": 1, "norm": None}
    torch.manual_seed(0)
    network = monai.networks.nets.UNet(**arguments)
    labels = torch.arange(4).view(4, *[1] * arguments["spatial_dims"])
    optimizer = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(labels[:, None].float()), labels).backward()
        optimizer.step()
    members = varied(network, 3, 0.2)
    config = {"network": {"_target_": "UNet", **arguments}, "preprocessing": AS_STORED}
    config["inferer"] = slices(axis)["inferer"] if axis else CONFIG["inferer"] | {"roi_size": [12, 13, 17]}
    predict(packed(ensemble(members), tmp_path, members=3, **config), SCAN, "out", backend="torch")
    final, masks = voxels_of("out/case0.nii.gz"), [monais_mask(member, SCAN, **config) for member in members]
    dices = [
        2 * ((m == n) & (final == n)).sum() / ((m == n).sum() + (final == n).sum()) for m in masks for n in (1, 2, 3)
    ]
    assert np.mean(dices) < 0.99
    assert float(rows_of(Path("out/volumes.csv"))[0]["agreement"]) == pytest.approx(np.mean(dices), abs=1e-6)


@pytest.mark.parametrize(
    ("masks", "expected"),
    [([[0, 0]] * 3, 1), ([[0, 0], [0, 0], [0, 2]], 2 / 3), ([[1, 2], [1, 2], [1, 1]], (2 + 2 + 2 / 3) / 6)],
)
def test_a_class_counts_in_the_agreement_if_any_member_finds_it(masks, expected):
    members = [lambda _, mask=mask: 9 * torch.eye(4)[mask].T[None, :, None, None] for mask in masks]
    averaged = Averaged(members, passes_of(1, 3, []), LABELS)
    averaged(torch.zeros(1, 1, 1, 1, 2))
    assert averaged.agreement() == pytest.approx(expected)


def test_regions_are_averaged_and_compared_as_sigmoids():
    labels = LabelSet(("background", "whole", "core"), (0, 1, 2), ((1, 2), (2,)))
    outputs = torch.tensor([[[3.0, 40, -2], [-1, 2, -200]], [[1, 50, -1], [-2, -1, -300]]])[:, None, :, None, None]
    averaged = Averaged([lambda _, one=one: one for one in outputs], passes_of(1, 3, []), labels)
    mean = averaged(torch.zeros(1, 1, 1, 1, 3))
    assert mean.isfinite().all()
    torch.testing.assert_close(mean.sigmoid(), outputs.sigmoid().mean(0))
    assert averaged.agreement() == pytest.approx(3 / 4)
    with pytest.raises(FloatingPointError):
        Averaged([lambda _: outputs[0] * torch.inf], passes_of(1, 3, []), labels)(torch.zeros(1, 1, 1, 1, 3))


@torch.no_grad()
def test_an_ensemble_as_one_network_gives_the_same_mean(network):
    members, images = varied(network, 3), torch.rand(2, 1, 4, 4, 4)
    torch.testing.assert_close(MaskEnsemble(members, LABELS)(images), mean_of(members)(images))
    assert mean_logits([1e4 * members[0](images)], LABELS).isfinite().all()


def test_pack_refuses_members_with_other_classes(network, tmp_path):
    with pytest.raises(InputError, match=r"4 output channels, but classes lists 3"):
        packed(ensemble(varied(network, 2)), tmp_path, members=2, classes=CLASSES[:3])


@pytest.mark.parametrize(("shape", "axes"), [((5, 1, 6), [0, 2]), ((2, 7, 3), []), ((4, 5), [1])])
def test_every_pass_is_another_and_is_undone_exactly(shape, axes):
    passes, images, inputs = passes_of(40, len(shape), axes), torch.rand(2, 3, *shape), []
    assert len(set(passes)) == 40
    assert {axis for one in passes for axis in one.mirrored} == set(axes)
    assert [any(one.shifts) for one in passes].index(True) == 2 ** len(axes)
    for logits in logits_in(passes, lambda x: inputs.append(x.clone()) or x.mul_(2), images):
        assert torch.equal(logits, 2 * images)
    assert torch.equal(inputs[0], images)
    assert not any(torch.equal(one, images) for one in inputs[1 : 2 ** len(axes) + 1])


def test_tta_is_in_the_settings_the_tables_and_the_report(segmenter, cohort):
    done = evaluate(segmenter, "data", "out", tta=2, backend="torch")
    agreements = [float(row["agreement"]) for row in rows_of(Path("out/cases.csv"))]
    assert 0.5 < min(agreements) <= max(agreements) < 1
    assert json.loads(Path("out/metrics.json").read_text())["tta"] == 2
    assert done.metrics["agreement"] == pytest.approx(np.mean(agreements))
    assert f"{agreements[0]:.3f}</td></tr>" in Path("out/report.html").read_text()
    for tta, message in ((3, "for tta 2, not 3"), (1, "for tta 2, which this command does not have")):
        with pytest.raises(InputError, match=message):
            evaluate(segmenter, "data", "out", tta=tta)
    with pytest.raises(InputError, match="is a folder of masks; --tta is for a model"):
        evaluate("out/masks", "data", "other", tta=2)


def test_tta_goes_before_a_configs_postprocessing(network, cohort, tmp_path):
    steps = [
        {"_target_": "Activationsd", "keys": "pred", "softmax": True},
        {"_target_": "Invertd", "keys": "pred", "nearest_interp": False},
        {"_target_": "AsDiscreted", "keys": "pred", "argmax": True},
    ]
    model = packed(network, tmp_path, postprocessing=steps, mirror_axes=[0], labels={"values": [0, 7, 3, 900]})
    predict(model, SCAN, "out", tta=2, backend="torch")
    assert_mask(np.array([0, 7, 3, 900])[monais_mask(mean_of([network], [(), (2,)]), SCAN)])
    with pytest.raises(InputError, match="without tta, which is now 2"):
        predict(model, SCAN, predict(model, SCAN, "plain", backend="torch").out, tta=2)
