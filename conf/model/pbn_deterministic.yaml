# One PBN per class, trained to reconstruct through its saddle point, under a feature mixture.
defaults:
  - /schema/model/pbn_deterministic@_here_
  - _self_

_target_: beliefnets.lightning.DeterministicPBNModule
hidden: null # features of each class's network; null: 36, or fewer if the data needs it
layers: [] # the sizes of any layers below that one
steps: 100 # of the optimiser
components: null # of each Gaussian mixture; null follows the data
optimizer:
  learning_rate: 0.01
