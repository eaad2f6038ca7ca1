network: {_target_: SmallConvNet, channels: [4, 4], strides: [2, 2]}
training: {epochs: 10, learning_rate: 0.03}
