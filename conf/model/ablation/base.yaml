# pbn_tuned with the settings of its rules, which the other ablations change one at a time.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

search_folds: 0
