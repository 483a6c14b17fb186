# Our best classifier for small data: shaped inputs, several starts of EM, and settings that follow the data.
defaults:
  - /schema/model/pbn_tuned@_here_
  - _self_

_target_: beliefnets.lightning.TunedPBNModule
hidden: null # features of each class's network; each null here follows the data
components: null # of each Gaussian mixture
starts: null # of EM; the model holds the mixtures of them all
windows: null # of each size, that stand beside the CSFM on a table; 0 leaves the CSFM alone
search_folds: null # of the search for the mixtures' settings
