"""This package holds the benchmarks, and the ablation kernels and peers that they compare."""
