# @package _global_
# The duality paper's Table II, eight trials of each row. The last four models are not in that table.
defaults:
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gmm,mnist389r/gmm_expanded,svm,dbn,dnn,pbn_autoencoder,pbn_generative,svm_rbf,mnist389r/gmm_diagonal,mnist389r/gmm_diagonal_expanded,mnist389r/gmm_even_floor
      seed: range(8)
