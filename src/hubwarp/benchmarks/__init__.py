"""Kernel benchmarks, with the ablation kernels and the peers that they are measured against."""
