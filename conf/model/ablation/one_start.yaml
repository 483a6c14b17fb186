# One start of EM.
defaults:
  - /model/ablation/base@_here_
  - _self_

starts: 1
