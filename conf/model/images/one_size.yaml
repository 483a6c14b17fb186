# One size of window, on the upright edges.
defaults:
  - /model/pbn_convolutional@_here_
  - _self_

pixel_windows: []
edge_windows: []
upright_windows: [6]
