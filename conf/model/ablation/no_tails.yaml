# Gaussian components.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

tails: null
