# One PBN per class, trained by maximum likelihood, under a class-specific feature mixture.
defaults:
  - /schema/model/pbn_generative@_here_
  - _self_

_target_: beliefnets.lightning.GenerativePBNModule
hidden: null # features of each class's network; null: 36, or fewer if the data needs it
layers: [] # the sizes of any layers below that one
steps: null # of the optimiser; null: 60 for images, and fewer for tables
components: null # of each Gaussian mixture; null follows the data
optimizer:
  learning_rate: 0.01
