# The sum of two CSFMs' scores: one on the pixels, and one on their logits.
defaults:
  - /schema/model/pbn_combined@_here_
  - /schema/model/pbn_generative@members.unit
  - /schema/model/pbn_generative@members.real
  - _self_

_target_: beliefnets.lightning.CombinedPBNModule
hidden: null # features of each network; null follows the data

members:
  unit:
    hidden: ${model.hidden}
    layers: ${model.layers}
    data_range: unit
  real:
    hidden: ${model.hidden}
    layers: ${model.layers}
    data_range: real

weights:
  unit: 1
  real: 1
