# The deep belief network 1000-500-250-k, unrolled into an auto-encoder and fine-tuned.
defaults:
  - /schema/model/dbn_autoencoder@_here_
  - _self_

_target_: beliefnets.lightning.DBNAutoencoderModule
hidden: null # the size of the code; null: 20, or less for small data
layers: [1000, 500, 250] # the sizes of the layers below it
pretrain:
  epochs: 50 # of each lower RBM
top:
  epochs: 100 # of the harmonium
finetune:
  epochs: 40 # of back-propagation
