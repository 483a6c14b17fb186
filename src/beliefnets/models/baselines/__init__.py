"""The models that the papers compare theirs with."""
