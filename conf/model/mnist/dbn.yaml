# Table IV's DBN 500:500:2000, with about half of the up-down epochs of Hinton, Osindero and Teh (2006).
defaults:
  - /model/dbn@_here_
  - _self_

layers: [500, 500]
hidden: 2000
free_labels: true
pretrain:
  epochs: 30
  batch_size: 100
  final_ratio: 0.2
  weight_decay: 2e-4
top:
  epochs: 45
  batch_size: 100
  learning_rate: 0.08
  final_ratio: 0.2
  initial_epochs: 1
  initial_bias: -2
  sample_visible: true
  weight_decay: 1e-5
up_down:
  epochs: 165
  batch_size: 100
  gibbs_steps: [3, 3, 6]
  weight_decay: 1e-5
annealing:
  doublings: 0 # trained to classify, its two estimates of log Z lie too far apart for a few doublings to join them
