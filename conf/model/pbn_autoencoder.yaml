# One PBN per class, trained as an auto-encoder, under a class-specific feature mixture.
defaults:
  - /schema/model/pbn_autoencoder@_here_
