# Training images that are not moved.
defaults:
  - /model/pbn_convolutional@_here_
  - _self_

shift: 0
