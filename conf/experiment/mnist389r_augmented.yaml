# @package _global_
# MNIST-389R with affine copies of the training images. Unlike the paper's models, this knows where each pixel lies.
defaults:
  - override /model: mnist389r/pbn_augmented
  - override /hydra/launcher: joblib

data:
  augmentation:
    copies: 19

calibration_folds: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(8)
