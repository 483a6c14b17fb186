# A plain network with one layer of ReLUs.
defaults:
  - /model/dnn@_here_
  - _self_

layers: []
hidden: 500
activation: relu
pretrain:
  epochs: 0
finetune:
  epochs: 60
  batch_size: 64
