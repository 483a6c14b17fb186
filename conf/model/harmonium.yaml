# An RBM with Gaussian hidden units.
defaults:
  - /schema/model/harmonium@_here_
