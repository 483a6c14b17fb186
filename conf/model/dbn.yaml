# The classifying deep belief network 100:300, trained greedily and then by up-down.
defaults:
  - /schema/model/dbn@_here_
