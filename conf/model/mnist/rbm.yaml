# An RBM of 500 units, trained for its likelihood by persistent chains whose steps lengthen as the weights grow.
defaults:
  - /model/rbm@_here_
  - _self_

hidden: 500
epochs: 200
batch_size: 100
learning_rate: 0.015
final_ratio: 0.01
persistent: true
gibbs_steps: 3
final_gibbs_steps: 10
initial_epochs: 1
initial_bias: -2 # about a fifth of the units stay on, which suits the sparse kernels
annealing:
  steps: 20000
  doublings: 1
