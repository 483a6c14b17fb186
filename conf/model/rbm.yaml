# A restricted Boltzmann machine, trained by contrastive divergence.
defaults:
  - /schema/model/rbm@_here_
