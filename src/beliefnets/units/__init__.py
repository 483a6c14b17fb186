"""Exponential families, one to a file."""
