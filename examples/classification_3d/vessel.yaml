# VesselMNIST3D (Yang et al., Scientific Data 2023; CC BY 4.0): is there an aneurysm on this piece of brain vessel?
#
#   monai-ext train vesselmnist3d.npz --config vessel.yaml --out model
#   monai-ext evaluate model vesselmnist3d.npz --out results
classes: [vessel, aneurysm]  # the file's labels 0 and 1
positive_class: aneurysm
network:
  _target_: SmallConvNet
  spatial_dims: 3
  in_channels: 1
  out_channels: 2
  channels: [16, 16, 32, 32, 64]
  strides: [2, 1, 2, 1, 2]
  pool_every_layer: true
preprocessing:
  - {_target_: Orientationd, keys: image, axcodes: RAS}
  - {_target_: Resized, keys: image, spatial_size: [28, 28, 28]}
  - {_target_: ScaleIntensityd, keys: image}
augmentation:
  - _target_: RandAffined
    keys: image
    prob: 0.8
    rotate_range: [0.35, 0.35, 0.35]
    scale_range: [0.1, 0.1, 0.1]
    translate_range: [1.7, 1.7, 1.7]
    padding_mode: border
training:
  epochs: 24
  batch_size: 16
  learning_rate: 3e-3
  weight_decay: 0.05
  balance_classes: true  # one scan in nine is an aneurysm
