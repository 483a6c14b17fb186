# Each pixel's exponent learned, in place of the square root.
defaults:
  - /model/ablation/base@_here_
  - _self_

transform: learned
