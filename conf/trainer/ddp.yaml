# One process for each GPU, which share every batch. Without GPUs: trainer.accelerator=cpu trainer.devices=2.
defaults:
  - /schema/trainer/ddp@_here_
