# The harmonium without its estimate of log Z, for sweeps that compare reconstructions only.
defaults:
  - harmonium
  - _self_

annealing:
  steps: 0
