# @package _global_
# The duality paper's Table II, eight trials of each row. The RBF SVM and the diagonal GMMs are not in that table.
defaults:
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gmm,mnist389r/gmm_expanded,svm,dbn,dnn,pbn_autoencoder,pbn_generative,svm_rbf,mnist389r/gmm_diagonal,mnist389r/gmm_diagonal_expanded
      seed: range(8)
