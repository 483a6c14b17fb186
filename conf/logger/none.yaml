# Only the files that every job writes.
defaults:
  - /schema/logger/none@_here_
