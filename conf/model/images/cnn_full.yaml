# The CNN for all of MNIST, with the convolutional PBN's shifts.
defaults:
  - /model/cnn@_here_
  - _self_

shift: 1
epochs: 12
batch_size: 100
optimizer:
  name: adamw
  weight_decay: 0.3
