"""Ranks, their launching, and the GPUs, processes, threads and memory that they use."""
