# Windows on the edges alone.
defaults:
  - /model/pbn_convolutional@_here_
  - _self_

pixel_windows: []
