# The fixed binarisation of MNIST, without labels and with a validation set of its own.
defaults:
  - /schema/data/binarized_mnist@_here_
