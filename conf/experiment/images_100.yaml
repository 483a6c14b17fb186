# @package _global_
# The convolutional PBN beside a CNN, from 100 images of each class.
defaults:
  - override /data: mnist
  - override /hydra/launcher: joblib

data:
  train_per_class: 100

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: mnist,fashion_mnist
      model: pbn_convolutional,images/cnn_100
      seed: range(3)
