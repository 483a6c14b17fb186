# The GMM with diagonal covariances, on the pixels' logits.
defaults:
  - /model/gmm@_here_
  - _self_

covariance: diagonal
transform: logit
