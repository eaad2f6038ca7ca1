# Write nnunet_results, with two folds of a toy network that finds what is bright, and a scan in nnunet_data.
import json
from pathlib import Path

import nibabel
import numpy as np
import torch

configuration = {
    "preprocessor_name": "DefaultPreprocessor",
    "spacing": [1, 1, 1],
    "patch_size": [16, 16, 16],
    "normalization_schemes": ["ZScoreNormalization"],
    "use_mask_for_norm": [False],
    "resampling_fn_data": "resample_data_or_seg_to_shape",
    "resampling_fn_data_kwargs": {"order": 3},
    "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
    "resampling_fn_probabilities_kwargs": {"order": 1},
    "UNet_class_name": "PlainConvUNet",
    "UNet_base_num_features": 1,
    "unet_max_num_features": 1,
    "n_conv_per_stage_encoder": [1, 1],
    "n_conv_per_stage_decoder": [1],
    "pool_op_kernel_sizes": [1, 2],
    "conv_kernel_sizes": [1, 1],
}
plans = {"image_reader_writer": "NibabelIOWithReorient", "transpose_forward": [0, 1, 2]}
dataset = {"channel_names": {"0": "MRI"}, "labels": {"background": 0, "box": 1}}

weights = {"decoder.transpconvs.0.weight": torch.zeros(1, 1, 2, 2, 2), "decoder.transpconvs.0.bias": torch.zeros(1)}
weights["decoder.seg_layers.0.weight"] = torch.tensor([-1.0, 1.0]).view(2, 1, 1, 1, 1)
weights["decoder.seg_layers.0.bias"] = torch.zeros(2)
for stage, inputs in ("encoder.stages.0.0", 1), ("encoder.stages.1.0", 1), ("decoder.stages.0", 2):
    weights[f"{stage}.convs.0.conv.weight"] = torch.ones(1, inputs, 1, 1, 1)
    weights[f"{stage}.convs.0.norm.weight"] = torch.ones(1)
    weights |= {f"{stage}.convs.0.{layer}.bias": torch.zeros(1) for layer in ("conv", "norm")}
checkpoint = {"network_weights": weights, "trainer_name": "nnUNetTrainer", "init_args": {"configuration": "3d_fullres"}}

for fold in (0, 1):
    (folder := Path(f"nnunet_results/fold_{fold}")).mkdir(parents=True)
    torch.save(checkpoint | {"inference_allowed_mirroring_axes": (0, 1, 2)}, folder / "checkpoint_final.pth")
Path("nnunet_results/plans.json").write_text(json.dumps(plans | {"configurations": {"3d_fullres": configuration}}))

box = np.pad(np.ones((8, 6, 4), np.uint8), [(4, 4), (5, 5), (6, 6)])
for file, voxels in ("imagesTs/case_0000.nii.gz", 50 + 100 * box), ("labelsTs/case.nii.gz", box):
    (path := Path("nnunet_data", file)).parent.mkdir(parents=True)
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(path)
for folder in "nnunet_results", "nnunet_data":
    Path(folder, "dataset.json").write_text(json.dumps(dataset))
