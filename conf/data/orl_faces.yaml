# The 400 ORL faces, binary at 36x48, from data.path or BELIEFNETS_DATA, or else downloaded once.
defaults:
  - /schema/data/orl_faces@_here_
