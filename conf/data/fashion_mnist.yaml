# Fashion-MNIST, from data.path, BELIEFNETS_DATA or Debian's package, or else downloaded once.
defaults:
  - /schema/data/fashion_mnist@_here_
