"""This package draws the benchmarks' figures from their tables alone."""
