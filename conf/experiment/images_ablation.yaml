# @package _global_
# What each part of the convolutional PBN is worth. Judge by the validation error.
defaults:
  - override /data: mnist
  - override /model: pbn_convolutional
  - override /hydra/launcher: joblib

# 100 images of each class train, and 400 validate.
data:
  train_per_class: 500
  validation: 0.8
  test_per_class: 1

calibration_folds: 3

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: mnist,fashion_mnist
      model: pbn_convolutional,images/pixels_only,images/no_pixels,images/no_upright,images/one_size,images/no_shift,images/no_weights
      seed: range(2)
