# The deep belief network 1000-500-250-k, unrolled into an auto-encoder and fine-tuned.
defaults:
  - /schema/model/dbn_autoencoder@_here_
