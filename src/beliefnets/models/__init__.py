"""Modules that own parameters. None of them has a training loop."""
