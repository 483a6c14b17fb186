# Figure 3: the sigmoid beside the TED non-linearity.
defaults:
  - /schema/study/activations@_here_
