# One Gaussian mixture for each class, on the data itself.
defaults:
  - /schema/model/gmm@_here_
  - _self_

_target_: beliefnets.lightning.GMMModule
components: 2 # of each class's mixture
covariance: full # full or diagonal
variance_floor: 0.85 # adds this much of each feature's deviation to every component
