"""Invertible transforms with their Jacobians, and the pipeline that puts them in front of a model."""
