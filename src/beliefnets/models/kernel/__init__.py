"""Ridge regression on features or on a kernel: the mean of a Gaussian process, which is no PBN."""
