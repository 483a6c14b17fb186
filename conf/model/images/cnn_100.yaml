# The CNN for 100 images of a class, with the convolutional PBN's shifts.
defaults:
  - /model/cnn@_here_
  - _self_

shift: 1
epochs: 80
optimizer:
  name: adamw
  weight_decay: 0.3
