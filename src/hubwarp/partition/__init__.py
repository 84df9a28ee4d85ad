"""This package divides the training nodes among the ranks."""
