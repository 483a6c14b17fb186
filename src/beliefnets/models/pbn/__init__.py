"""Projected belief networks, and the classifiers that are made of them."""
