"""The Lightning loggers of a job, and the W&B run of a sweep."""
