"""Fused Triton kernels, which give each sentence pair one program."""
