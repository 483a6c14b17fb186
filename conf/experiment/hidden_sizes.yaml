# @package _global_
# The size of the top layer, by eight seeds, for three classifiers and a reducer on MNIST-389R.
defaults:
  - override /hydra/launcher: joblib

# 200 images of each digit train, as in the paper, and 400 more choose the best size.
data:
  train_per_class: 600
  validation: 0.6667

calibration_folds: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: pbn_autoencoder,pbn_generative,dbn,harmonium
      model.hidden: 8,16,36,64
      seed: range(8)
