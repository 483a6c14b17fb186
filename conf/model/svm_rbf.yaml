# The SVM with a Gaussian kernel, the stronger baseline.
defaults:
  - svm
  - _self_

kernel: rbf
