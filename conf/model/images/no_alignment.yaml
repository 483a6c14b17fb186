# No gradient step.
defaults:
  - /model/pbn_convolutional@_here_
  - _self_

steps: 0
