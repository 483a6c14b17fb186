# @package _global_
# The DBN's row of the duality paper's Table II: eight trials of the DBN 100:300 on MNIST-389R.
defaults:
  - override /model: dbn
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(8)
