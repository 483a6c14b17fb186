# Figures 9 to 11: exact manifold samples against the asymptotic belief network.
defaults:
  - /schema/study/asymptotics@_here_
