# @package _global_
# What alignment and trained filters are worth. Judge by the validation error.
defaults:
  - override /data: mnist
  - override /model: pbn_convolutional
  - override /hydra/launcher: joblib

# 1,000 images of each class train, and 1,000 validate.
data:
  train_per_class: 2000
  validation: 0.5
  test_per_class: 1

calibration_folds: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: mnist,fashion_mnist
      model: pbn_convolutional,images/fixed_filters,images/no_alignment
      seed: 0
