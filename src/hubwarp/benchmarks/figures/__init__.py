"""The benchmarks' figures, which are drawn from their tables alone."""
