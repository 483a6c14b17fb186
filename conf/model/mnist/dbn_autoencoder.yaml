# Hinton and Salakhutdinov's 784-1000-500-250-30 auto-encoder.
defaults:
  - /model/dbn_autoencoder@_here_
  - _self_

hidden: 30
pretrain:
  epochs: 10
  batch_size: 100
top:
  epochs: 10
  batch_size: 100
finetune:
  batch_size: 128
