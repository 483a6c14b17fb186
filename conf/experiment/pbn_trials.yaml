# @package _global_
# The last row of the duality paper's Table II: eight trials of the generative PBN on MNIST-389R.
defaults:
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(8)
