# The networks and the mixtures trained together, for likelihood.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

joint:
  steps: 50
