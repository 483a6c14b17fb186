"""One job, a sweep, and tracking. Hydra and W&B are used here and nowhere else."""
