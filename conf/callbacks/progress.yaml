# A progress bar for each epoch.
progress:
  _target_: pytorch_lightning.callbacks.RichProgressBar
