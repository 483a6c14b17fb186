# Without the square root.
defaults:
  - /model/ablation/base@_here_
  - _self_

transform: none
