# TensorBoard's event files, in the job's folder. It needs `pip install tensorboard`.
defaults:
  - /schema/logger/tensorboard@_here_
