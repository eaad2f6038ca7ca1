format: 1
task: segmentation
classes: [background, liver, spleen, kidney]
network:
  _target_: UNet
  spatial_dims: 3
  in_channels: 1
  out_channels: 4
  channels: [4, 4]
  strides: [2]
preprocessing:
- {_target_: Orientationd, keys: image, axcodes: RAS}
- _target_: Spacingd
  keys: image
  pixdim: [1.5, 1.5, 1.5]
inferer:
  _target_: SlidingWindowInferer
  roi_size: [12, 12, 12]
  overlap: 0.5
  mode: gaussian
