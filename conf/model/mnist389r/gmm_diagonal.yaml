# The GMM with diagonal covariances, which the paper tried and gives no figure for.
defaults:
  - /model/gmm@_here_
  - _self_

covariance: diagonal
