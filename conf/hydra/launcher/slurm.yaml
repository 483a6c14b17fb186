# A SLURM job array, one task for each job of the sweep. A job that is pre-empted or runs out of time writes its
# checkpoint, goes back into the queue, and resumes. Add your site's hydra.launcher.partition and account.
defaults:
  - submitit_slurm

name: beliefnets
timeout_min: 240
max_num_timeout: 20 # requeues after running out of time; those after pre-emption are not counted
signal_delay_s: 120
mem_gb: 8
additional_parameters:
  requeue: true
