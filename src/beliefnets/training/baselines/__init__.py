"""Training the classifiers that the PBN is compared with."""
