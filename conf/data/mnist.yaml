# Full MNIST, from data.path or BELIEFNETS_DATA, or else downloaded once.
defaults:
  - /schema/data/mnist@_here_
