"""Mixtures that all classes and positions share, and how much each of their components is used."""
