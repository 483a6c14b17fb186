# Our best classifier for small data: shaped inputs, several starts of EM, and settings chosen by cross-validation.
defaults:
  - /schema/model/pbn_tuned@_here_
