# The classifying deep belief network 100:300, trained greedily and then by up-down.
defaults:
  - /schema/model/dbn@_here_
  - _self_

_target_: beliefnets.lightning.DBNModule
hidden: null # units of the top layer; null: 300
layers: [100] # the sizes of the layers below it
pretrain:
  epochs: 100 # of each lower RBM
top:
  epochs: 200 # of the RBM that sees the labels
up_down:
  epochs: 150 # of fine-tuning
