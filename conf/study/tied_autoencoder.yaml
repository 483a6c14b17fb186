# Figure 12: held-out eights through an untrained network of 12 principal components, and back through its dual.
defaults:
  - reconstruction
  - _self_

name: tied_autoencoder
label: "8"
hidden: 12
methods: [pbn_from_pca]
figure: figure_12
