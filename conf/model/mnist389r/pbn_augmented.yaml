# pbn_tuned for 200 images of each class and 19 copies of each.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

hidden: 55
components: 16
noise_floor: 0.3
starts: 4
search_folds: 0
joint:
  steps: 200
  alignment: 0.9
