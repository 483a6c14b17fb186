# Images keep their lengths.
defaults:
  - /model/ablation/base@_here_
  - _self_

normalise: 0
