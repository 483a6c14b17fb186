# Every layer of windows counts alike.
defaults:
  - /model/pbn_convolutional@_here_
  - _self_

weigh: false
