# One PBN per class, trained by maximum likelihood, under a class-specific feature mixture.
defaults:
  - /schema/model/pbn_generative@_here_
