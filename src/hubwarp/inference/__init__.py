"""The passes of a model over a graph: resident, chunked and sampled."""
