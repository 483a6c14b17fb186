# An RBM with Gaussian hidden units.
defaults:
  - /schema/model/harmonium@_here_
  - _self_

_target_: beliefnets.lightning.HarmoniumModule
hidden: null # the size of the code; null: 20, or less for small data
visible_unit: null # null follows the data
hidden_unit: gaussian
epochs: 100
batch_size: 20
learning_rate: null # null follows the units and the data
gibbs_steps: 1 # the k of CD-k
persistent: false # whether the chains go on from step to step
