# Each pixel's exponent learned, in place of the square root.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

transform: learned
