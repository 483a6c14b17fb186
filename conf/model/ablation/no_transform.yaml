# Without the square root.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

transform: none
