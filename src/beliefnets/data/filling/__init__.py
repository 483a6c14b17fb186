"""Writing a user's table again with its gaps filled in, and nothing else changed."""
