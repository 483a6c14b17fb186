# One Weights & Biases run per job. Offline, unless logger.mode=online.
defaults:
  - /schema/logger/wandb@_here_
