# Table II's GMM on the pixels' logits.
defaults:
  - /model/gmm@_here_
  - _self_

transform: logit
