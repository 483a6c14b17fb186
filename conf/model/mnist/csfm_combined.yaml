# The sum of Table IV's two CSFMs, and the error at other weights for Figure 16.
defaults:
  - /schema/model/pbn_combined@_here_
  - /model/mnist/csfm_unit@members.unit
  - /model/mnist/csfm_real@members.real
  - _self_

hidden: 32
members:
  unit:
    hidden: ${model.hidden}
  real:
    hidden: ${model.hidden}
factors: [0.03, 0.1, 0.2, 0.33, 0.5, 0.7, 1, 1.4, 2, 3, 5, 10, 30]
