"""Dividing the training nodes among the ranks."""
