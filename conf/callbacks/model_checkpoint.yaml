# Keeps the checkpoint with the least validation loss, in the job's folder model_checkpoints.
model_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: validation/loss
  mode: min
  save_top_k: 1
  dirpath: null
