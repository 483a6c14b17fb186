# A restricted Boltzmann machine, trained by contrastive divergence.
defaults:
  - /schema/model/rbm@_here_
  - _self_

_target_: beliefnets.lightning.RBMModule
hidden: null # hidden units; null: 100
visible_unit: null # null follows the data
hidden_unit: bernoulli
epochs: 100
batch_size: 20
learning_rate: null # null follows the units and the data
gibbs_steps: 1 # the k of CD-k
persistent: false # whether the chains go on from step to step
