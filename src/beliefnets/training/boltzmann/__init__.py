"""Training RBMs, and the deep belief networks that are made of them."""
