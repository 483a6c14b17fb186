# @package _global_
# The convolutional PBN beside a CNN, on all of MNIST.
defaults:
  - override /data: mnist
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: pbn_convolutional,images/cnn_full
      seed: 0
