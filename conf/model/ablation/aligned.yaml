# The networks and the mixtures trained together, mostly to classify.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

joint:
  steps: 50
  alignment: 0.9
