# The networks trained for equation (21), and not left at PCA.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

steps: 60
