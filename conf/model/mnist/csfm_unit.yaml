# Table IV's CSFM on the pixels.
defaults:
  - /model/pbn_generative@_here_
  - _self_

hidden: 32
data_range: unit
components: 14
variance_floor: 0.25
temperature: 1000
preference: 0.13
steps: 100
optimizer:
  learning_rate: 0.005
