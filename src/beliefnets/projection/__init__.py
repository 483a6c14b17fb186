"""Maximum-entropy PDF projection through one linear map z = A′x, as pure functions."""
