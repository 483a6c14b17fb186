# Ends the last stage when its validation loss has stopped falling. The job keeps the weights that it then has.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: validation/loss
  mode: min
  patience: 3
  min_delta: 0.0
