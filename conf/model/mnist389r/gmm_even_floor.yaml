# The expanded GMM, with no pixel's floor below that of an average one.
defaults:
  - /model/mnist389r/gmm_expanded@_here_
  - _self_

least_variance: 1
