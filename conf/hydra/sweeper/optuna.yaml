# A search for the settings with the best validation metric. Each swept key is searched, except seed and data.fold,
# over which the metric is averaged.
defaults:
  - /schema/search@_here_
  - _self_

n_trials: 20
metric: null # such as validation/log_loss; null is a reducer's sse, or else the first there is of error, rmse and log-density
sampler: tpe # tpe learns from the trials so far, and random does not
seed: 0 # of the sampler
n_jobs: null # trials at a time; null is 1 under the basic launcher, and 4 under any other
prune: true # stops a trial whose first seeds or folds are worse than those of most complete trials
