# Logs each stage's learning rate.
learning_rate:
  _target_: pytorch_lightning.callbacks.LearningRateMonitor
  logging_interval: epoch
