"""RBMs, harmoniums and deep belief networks."""
