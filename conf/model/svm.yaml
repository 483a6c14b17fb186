# A support vector machine, with its cost and its kernel's width chosen by cross-validation.
defaults:
  - /schema/model/svm@_here_
