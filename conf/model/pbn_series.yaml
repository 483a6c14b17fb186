# The model for series and sounds: small mixtures that the classes share, and ridge members on how they are used.
defaults:
  - /schema/model/pbn_series@_here_
  - _self_

_target_: beliefnets.lightning.SeriesPBNModule
groups: null # mixtures, each on windows of nine points at one spacing
components: 12 # of each mixture
