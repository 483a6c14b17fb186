# The same DBN, for as long as Hinton, Osindero and Teh (2006) trained it: about 350 epochs of up-down.
defaults:
  - /model/mnist/dbn@_here_
  - _self_

up_down:
  epochs: 360
  gibbs_steps: [3, 6, 10]
