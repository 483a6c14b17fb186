# The paper's logit in place of the square root.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

transform: logit
squeeze: 0.05
