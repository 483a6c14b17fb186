# The settings chosen by cross-validation, and not by the rules.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

search_folds: 5
