# The networks trained for equation (21), and not left at PCA.
defaults:
  - /model/ablation/base@_here_
  - _self_

steps: 60
