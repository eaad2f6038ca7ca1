# The network and the preprocessing of train.py.
task: segmentation
classes: [background, anterior, posterior]
network:
  {_target_: UNet, spatial_dims: 3, in_channels: 1, out_channels: 3, channels: [16, 32, 64], strides: [2, 2], num_res_units: 1}
preprocessing:
  - {_target_: Orientationd, keys: image, axcodes: RAS}
  - {_target_: NormalizeIntensityd, keys: image}
inferer: {_target_: SlidingWindowInferer, roi_size: [32, 32, 32], overlap: 0.5, mode: gaussian}
