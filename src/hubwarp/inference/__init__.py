"""This package runs a model over a graph, in a resident, a chunked or a sampled pass."""
