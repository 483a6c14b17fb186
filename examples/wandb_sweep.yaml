# A W&B Sweep over the generative PBN. Each parameter is a Hydra override, and each trial one `beliefnets train`.
#   wandb sweep --project beliefnets examples/wandb_sweep.yaml
#   wandb agent ENTITY/beliefnets/SWEEP_ID
program: beliefnets
method: bayes
run_cap: 30
metric:
  name: validation/error
  goal: minimize
parameters:
  model.hidden:
    values: [12, 24, 36]
  model.variance_floor:
    min: 0.2
    max: 0.8
  model.optimizer.learning_rate:
    distribution: log_uniform_values
    min: 0.001
    max: 0.03
command:
  - ${env}
  - ${program}
  - train
  - model=pbn_generative
  - data.validation=0.2
  - logger.mode=online
  - ${args_no_hyphens}
