# The same windows, on images that are not set upright.
defaults:
  - /model/pbn_convolutional@_here_
  - _self_

edge_windows: [4, 6, 14]
upright_windows: []
