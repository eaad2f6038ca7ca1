format: 1
classes: [left, right]
positive_class: right
network:
  _target_: SmallConvNet
  channels: [4, 4]
  strides: [2, 2]
members: 2
preprocessing:
- {_target_: Orientationd, keys: image, axcodes: RAS}
- _target_: Resized
  keys: image
  spatial_size: [8, 8, 8]
  mode: trilinear
- {_target_: ScaleIntensityRanged, keys: image, a_min: 0.0, a_max: 255.0, b_min: 0.0, b_max: 1.0, clip: true}
augmentation:
- _target_: RandAffined
  keys: image
  prob: 0.8
  rotate_range: [0.35, 0.35, 0.35]
  scale_range: [0.1, 0.1, 0.1]
  translate_range: [0.5, 0.5, 0.5]
  padding_mode: border
handlers: []
training: {epochs: 10, batch_size: 8, learning_rate: 0.03, weight_decay: 0.05, balance_classes: false, seed: 0, folds: 2}
