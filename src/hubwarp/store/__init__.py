"""The graph store, which holds a graph on the disk."""
