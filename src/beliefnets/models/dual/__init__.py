"""Reading a user's own feed-forward network as a PBN."""
