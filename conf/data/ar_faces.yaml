# 400 binary faces of 36x48 from your own copy of the AR database, in data.path or BELIEFNETS_DATA.
defaults:
  - /schema/data/ar_faces@_here_
