# @package _global_
# Our best permutation-invariant classifier on full MNIST.
defaults:
  - override /data: mnist
  - override /model: mnist/pbn_tuned

calibration_folds: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0
