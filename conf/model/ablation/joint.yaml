# The networks and the mixtures trained together, for likelihood.
defaults:
  - /model/ablation/base@_here_
  - _self_

joint:
  steps: 50
