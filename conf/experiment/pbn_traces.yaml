# @package _global_
# The duality paper's Figures 13 and 14: test error and log-likelihood as the networks train.
defaults:
  - pbn_trials
  - _self_

model:
  trace: [0, 5, 10, 20, 40, 60, 150, 300]

report:
  figures: [traces]

hydra:
  sweeper:
    params:
      model: pbn_autoencoder,pbn_generative
