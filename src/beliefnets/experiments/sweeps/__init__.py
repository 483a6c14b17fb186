"""Launching the jobs of a command, watching them, summarising them and resuming them."""
