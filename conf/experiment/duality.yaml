# @package _global_
# The duality paper's Figures 3, 8 to 12 and 15, each with the numbers behind it.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      study: activations,toy_density,asymptotics,tied_autoencoder,reconstruction
