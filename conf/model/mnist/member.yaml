# pbn_tuned for 6,000 images of each class: what the members of mnist/pbn_tuned share.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

components: 40
starts: 2
variance_floor: 0.2
noise_floor: 0.15
search_folds: 0
optimizer:
  learning_rate: 0.005
