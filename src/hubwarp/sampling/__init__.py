"""This package chooses the nodes and the edges of each mini-batch."""
