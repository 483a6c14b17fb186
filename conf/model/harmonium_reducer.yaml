# The harmonium tuned for reconstruction alone. It makes a poor density, so its log Z is not estimated.
defaults:
  - harmonium
  - _self_

sample_visible: false
learning_rate: 0.003
annealing:
  steps: 0
