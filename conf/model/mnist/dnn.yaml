# Table IV's DNN 784:500:500:10.
defaults:
  - /model/dnn@_here_
  - _self_

layers: [500]
hidden: 500
pretrain:
  epochs: 10
  batch_size: 100
finetune:
  epochs: 20
  batch_size: 100
