# Principal component analysis, the reducers' baseline.
defaults:
  - /schema/model/pca@_here_
  - _self_

_target_: beliefnets.lightning.PCAModule
hidden: null # components; null: 20, or less for small data
