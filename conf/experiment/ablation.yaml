# @package _global_
# What each part of pbn_tuned is worth, in the form of MNIST-389R but on other digits. Judge by the validation error.
defaults:
  - override /data: mnist
  - override /hydra/launcher: joblib

# 200 images of each digit train, and 1,800 validate.
data:
  downsample: 2
  train_per_class: 2000
  validation: 0.9
  test_per_class: 200

calibration_folds: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: pbn_tuned,ablation/no_transform,ablation/logit,ablation/learned,ablation/no_normalise,ablation/no_strokes,ablation/no_noise_floor,ablation/no_tails,ablation/one_start,ablation/search,ablation/trained,ablation/joint,ablation/aligned,pbn_generative
      data.digits: "[2,4,7],[0,5,6]"
      seed: range(5)
