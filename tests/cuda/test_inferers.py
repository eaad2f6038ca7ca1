"""Sliding windows and segmenters on a card."""

import monai.inferers
import numpy as np
import pytest
import torch

import monai_ext.inferers
from monai_ext.segmentation import predict
from tests.cuda.comparing import assert_no_more_work
from tests.cuda.work import Work
from tests.segmentation.cases import blobs, packed, save, trained_network, voxels_of
from tests.transforms.cases import noisy_sample


@pytest.mark.parametrize("name", ["SlidingWindowInferer", "SlidingWindowInfererAdapt"])
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("cuda", {"mode": "gaussian"}),
        ("cuda", {"roi_size": (8, 20, 8), "padding_mode": "reflect"}),
        ("cuda", {"device": "cpu", "buffer_steps": 1}),
        ("cuda", {"cpu_thresh": 100}),
        ("cpu", {"sw_device": "cuda"}),
        ("cpu", {"sw_device": "cuda", "device": "cuda"}),
    ],
)
@torch.no_grad()
def test_windows_give_monais_result_for_no_more_work(name, source, options):
    network, images = torch.nn.Conv3d(2, 3, 1).cuda(), noisy_sample(3)["image"][None].to(source)
    outputs, works = [], []
    for library in (monai_ext.inferers, monai.inferers):
        with Work(large=400) as work:
            outputs.append(getattr(library, name)(**{"roi_size": 10, "sw_batch_size": 2} | options)(images, network))
        works.append(work)
    assert outputs[0].device == outputs[1].device
    np.testing.assert_allclose(outputs[0].cpu(), outputs[1].cpu(), atol=1e-6)
    assert_no_more_work(*works)


def test_what_monais_windows_cannot_do():
    images = noisy_sample(3)["image"][None].cuda()
    for options in ({"device": "cpu", "buffer_steps": 1}, {"roi_size": (8, 50, 8), "padding_mode": "reflect"}):
        settings = {"roi_size": 8, "sw_batch_size": 2, "predictor": lambda x: (x, -x)} | options
        outputs = monai_ext.inferers.sliding_window_inference(images, **settings)
        np.testing.assert_allclose(outputs[1].cpu(), -images.cpu(), atol=1e-6)


def test_a_segmenter_gives_the_cpus_mask(tmp_path):
    model, scan = packed(trained_network(), tmp_path), save(blobs(0)[0], tmp_path / "scan.nii.gz")
    masks = []
    for number, (device, precision) in enumerate([("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "bf16")]):
        predict(model, scan, tmp_path / str(number), device=device, precision=precision, backend="torch")
        masks.append(voxels_of(tmp_path / str(number) / "scan.nii.gz"))
    assert len(np.unique(masks[0])) == 4
    assert np.mean(masks[1] != masks[0]) < 1e-3
    assert np.mean(masks[2] != masks[0]) < 2e-2
