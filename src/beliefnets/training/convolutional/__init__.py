"""Training the convolutional PBN."""
