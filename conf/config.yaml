# The defaults themselves are in the dataclasses of beliefnets.settings. See them with: beliefnets train --cfg job
defaults:
  - schema/job
  - data: mnist389r
  - model: pbn_generative
  - trainer: cpu
  - callbacks: none
  - logger: wandb
  - study: null
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
