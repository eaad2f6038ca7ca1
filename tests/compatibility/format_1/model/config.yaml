format: 1
classes: [left, right]
network:
  _target_: SmallConvNet
  channels: [4, 4]
  strides: [2, 2]
preprocessing:
- {_target_: Orientationd, keys: image, axcodes: RAS}
- _target_: Resized
  keys: image
  spatial_size: [10, 10, 8]
  mode: trilinear
- {_target_: ScaleIntensityRanged, keys: image, a_min: 0.0, a_max: 255.0, b_min: 0.0, b_max: 1.0, clip: true}
augmentation:
- _target_: RandWarpd
  keys: image
  rotate_range: 0.35
  scale_range:
  - [0.9, 1.1]
  - [0.9, 1.1]
  - [0.9, 1.1]
  translate_range: [1.2, 1.2, 1.4]
  padding_mode: border
handlers: []
training: {epochs: 12, batch_size: 8, learning_rate: 0.03, weight_decay: 0.05, balance_classes: false, seed: 0}
