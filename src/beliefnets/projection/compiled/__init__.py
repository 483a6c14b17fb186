"""numba kernels for the solver's inner loops on a CPU, in float32. The torch code that they replace is the reference."""
