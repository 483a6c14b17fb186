# Principal component analysis, the reducers' baseline.
defaults:
  - /schema/model/pca@_here_
