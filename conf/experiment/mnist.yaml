# @package _global_
# The duality paper's Table IV and Figure 16, one run of each row. The combined CSFM also measures its two members.
defaults:
  - override /data: mnist
  - override /hydra/launcher: joblib

# Calibration would fit each CSFM's 100 mixtures three more times.
calibration_folds: 0

report:
  figures: [combination]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      # The DBN takes longest, so it starts first.
      model: mnist/dbn,svm,mnist/dnn,mnist/cnn,mnist/csfm_combined
      seed: 0
