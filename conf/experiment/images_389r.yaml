# @package _global_
# The convolutional PBN beside a CNN, on the splits of Table II. The other seven digits test novelty.
defaults:
  - override /hydra/launcher: joblib

data:
  novel: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: pbn_convolutional,images/cnn_389r
      seed: range(8)
