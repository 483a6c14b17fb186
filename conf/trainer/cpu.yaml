# One process on the CPU.
defaults:
  - /schema/trainer/cpu@_here_
