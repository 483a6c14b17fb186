# The paper's floor alone.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

noise_floor: 0
variance_floor: 0.5
