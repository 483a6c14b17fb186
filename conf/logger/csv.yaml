# Lightning's metrics.csv, in the job's folder.
defaults:
  - /schema/logger/csv@_here_
