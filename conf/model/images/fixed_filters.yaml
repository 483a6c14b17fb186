# Alignment of the mixtures alone.
defaults:
  - /model/pbn_convolutional@_here_
  - _self_

train_filters: false
