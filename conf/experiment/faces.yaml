# @package _global_
# The dimensionality paper's Figures 5 and 6: three reducers at each of 40 sizes.
# Add data=ar_faces for the paper's own faces, or data=mnist389r to run without a download.
defaults:
  - override /data: orl_faces
  - override /hydra/launcher: joblib

report:
  metric: test/sse
  figures: [faces]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.hidden: 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,25,30,35,40,45,50,55,60,65,70,75,80,85,90,95,100,110,150,200,250,300
      model: dbn_autoencoder,harmonium_reducer,pca
