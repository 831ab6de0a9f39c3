"""Fused Numba kernels, which take one sentence pair at a time on each thread."""
