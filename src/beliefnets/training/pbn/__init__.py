"""Training the PBN classifiers."""
