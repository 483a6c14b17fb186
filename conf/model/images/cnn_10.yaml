# The CNN for 10 images of a class, with the convolutional PBN's shifts.
defaults:
  - /model/cnn@_here_
  - _self_

shift: 1
epochs: 200
batch_size: 25
