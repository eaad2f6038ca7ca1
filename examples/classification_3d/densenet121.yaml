# The network and preprocessing of MONAI's 3D classification tutorial, for a checkpoint trained with it:
#
#   monai-ext pack --config densenet121.yaml --weights best_metric_model.pth --out model
#
# Name the classes in the order of the labels you trained with. The tutorial does not orient its scans, so those you
# classify must be stored in the same axis order as those you trained on.
classes: ["0", "1"]
network: {_target_: DenseNet121, spatial_dims: 3, in_channels: 1, out_channels: 2}
preprocessing:
  - {_target_: ScaleIntensityd, keys: image}
  - {_target_: Resized, keys: image, spatial_size: [96, 96, 96]}
