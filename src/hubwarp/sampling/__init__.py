"""Minibatches: which nodes, and which of their edges."""
