# Digits 3, 8 and 9 at 14x14, shipped in the package. The seed picks 200 of each for training.
defaults:
  - /schema/data/mnist389r@_here_
