# Images keep their lengths.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

normalise: 0
