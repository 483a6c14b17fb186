# Figure 8: a 4x2 PBN's density on a slice, against its samples.
defaults:
  - /schema/study/toy_density@_here_
