# @package _global_
# The face experiment at the sizes of Figure 6 and at 100, over eight seeds.
defaults:
  - faces
  - _self_

hydra:
  sweeper:
    params:
      model.hidden: 3,5,10,20,100
      seed: range(8)
