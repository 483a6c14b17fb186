# One PBN per class, trained to reconstruct through its saddle point, under a feature mixture.
defaults:
  - /schema/model/pbn_deterministic@_here_
