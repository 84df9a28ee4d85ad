"""Dividing the training vertices among the ranks."""
