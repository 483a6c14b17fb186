# Table IV's CNN 20(5x5):50(5x5):512:10.
defaults:
  - /model/cnn@_here_
  - _self_

epochs: 5
batch_size: 100
