# The CNN for MNIST-389R, with the convolutional PBN's shifts.
defaults:
  - /model/cnn@_here_
  - _self_

shift: 1
layers: [32, 64]
kernel_size: 3
epochs: 100
optimizer:
  name: adamw
  weight_decay: 0.3
