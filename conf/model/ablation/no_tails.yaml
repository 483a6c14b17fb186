# Gaussian components.
defaults:
  - /model/ablation/base@_here_
  - _self_

tails: null
