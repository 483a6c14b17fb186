# Windows on the pixels alone, with no layer of edges below them.
defaults:
  - /model/pbn_convolutional@_here_
  - _self_

edge_windows: []
upright_windows: []
