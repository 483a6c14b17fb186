# A dense network, pre-trained as stacked RBMs and then by back-propagation.
defaults:
  - /schema/model/dnn@_here_
