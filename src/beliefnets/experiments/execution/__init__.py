"""Running one job, in this process or in several."""
