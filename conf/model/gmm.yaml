# One Gaussian mixture for each class, on the data itself.
defaults:
  - /schema/model/gmm@_here_
