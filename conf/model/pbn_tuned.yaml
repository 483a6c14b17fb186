# Our best classifier for small data: shaped inputs, several starts of EM, and settings that follow the data.
defaults:
  - /schema/model/pbn_tuned@_here_
