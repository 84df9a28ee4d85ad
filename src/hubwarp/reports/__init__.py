"""This package makes the tables, the verdict and the figures from finished runs."""
