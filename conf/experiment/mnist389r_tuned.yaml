# @package _global_
# pbn_tuned on the splits of Table II, beside that table's best models. The other seven digits test novelty.
defaults:
  - override /hydra/launcher: joblib

data:
  novel: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: pbn_tuned,pbn_generative,dbn,svm_rbf
      seed: range(8)
