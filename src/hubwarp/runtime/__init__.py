"""This package launches ranks, and manages their GPUs, processes, threads and memory."""
