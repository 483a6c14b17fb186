# @package _global_
# Error against the size of the training set, for pbn_tuned, an RBF SVM and an MLP.
defaults:
  - override /data: mnist
  - override /hydra/launcher: joblib

calibration_folds: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: mnist,fashion_mnist
      data.train_per_class: 10,30,100,300,1000
      model: pbn_tuned,svm_rbf,mnist/mlp
      seed: range(3)
