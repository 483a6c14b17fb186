# One start of EM.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

starts: 1
