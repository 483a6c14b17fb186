"""What a model gets from held-out samples: probabilities, its members' weights, and a test of novelty."""
