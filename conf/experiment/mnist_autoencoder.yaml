# @package _global_
# Hinton and Salakhutdinov's (2006) auto-encoder on full MNIST, beside PCA with a code of the same size.
defaults:
  - override /data: mnist
  - override /hydra/launcher: joblib

model:
  hidden: 30

report:
  metric: test/sse

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: mnist/dbn_autoencoder,pca
      seed: 0
