# @package _global_
# The convolutional PBN beside a CNN, from 10 images of each class.
defaults:
  - override /data: mnist
  - override /hydra/launcher: joblib

data:
  train_per_class: 10

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: mnist,fashion_mnist
      model: pbn_convolutional,images/cnn_10
      seed: range(3)
