"""numba kernels for the solver's inner loops on a CPU, in float32. The torch code stays as the reference."""
