# A convolutional network for images.
defaults:
  - /schema/model/cnn@_here_
