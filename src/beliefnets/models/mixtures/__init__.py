"""Gaussian mixtures, and the EM that fits many at once."""
