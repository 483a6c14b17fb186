# Figure 15: held-out nines through PCA and three PBNs of 15 features.
defaults:
  - /schema/study/reconstruction@_here_
