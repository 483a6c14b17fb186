# One process on one CUDA GPU.
defaults:
  - /schema/trainer/gpu@_here_
