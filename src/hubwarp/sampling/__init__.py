"""Mini-batches: which nodes, and which of their edges."""
