# @package _global_
# Our reducer for held-out faces beside PCA, at the paper's sizes up to 100. Both get the same twenty images of each face.
defaults:
  - override /data: orl_faces
  - override /hydra/launcher: joblib

data:
  augmentation:
    mirror: true
    copies: 9
    rotation: 5
    scale: 0.05
    shear: 0.03
    shift: 0.03

report:
  metric: test/sse
  figures: [faces]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.hidden: 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,25,30,35,40,45,50,55,60,65,70,75,80,85,90,95,100
      model: faces/autoencoder,pca
      seed: range(3)
