"""Minibatches: which vertices, and which of their edges."""
