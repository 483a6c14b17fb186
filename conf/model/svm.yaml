# A support vector machine, with its cost and its kernel's width chosen by cross-validation.
defaults:
  - /schema/model/svm@_here_
  - _self_

_target_: beliefnets.lightning.SVMModule
kernel: polynomial # polynomial or rbf
cost: null # C; null: by cross-validation
gamma: null # null: by cross-validation
