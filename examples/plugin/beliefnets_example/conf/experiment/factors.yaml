# @package _global_
# The plug-in's model beside a built-in one, on the plug-in's data.
defaults:
  - override /data: counts

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: factor_analysis,gmm
      seed: range(2)
