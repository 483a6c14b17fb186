# A convolutional network for images.
defaults:
  - /schema/model/cnn@_here_
  - _self_

_target_: beliefnets.lightning.CNNModule
hidden: 512 # units of the dense layer
layers: [20, 50] # kernels of each convolution
kernel_size: 5
epochs: 30
