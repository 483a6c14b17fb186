# @package _global_
# The unit-range CSFM on full MNIST, with the settings of the duality paper's Table IV.
defaults:
  - override /data: mnist

model:
  hidden: 32
  components: 14
  variance_floor: 0.25
  temperature: 1000
  preference: 0.13
  steps: 100
  optimizer:
    learning_rate: 0.005

trainer:
  threads: null

# Calibration would fit the 100 mixtures three more times.
calibration_folds: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0
