# A dense network, pre-trained as stacked RBMs and then by back-propagation.
defaults:
  - /schema/model/dnn@_here_
  - _self_

_target_: beliefnets.lightning.DNNModule
hidden: null # units of the top hidden layer; null: 32
layers: [196, 196] # the sizes of the layers below it
pretrain:
  epochs: 100 # of each RBM; 0 starts at random
finetune:
  epochs: 100 # of back-propagation
