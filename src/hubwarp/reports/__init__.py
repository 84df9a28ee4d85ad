"""The tables, the verdict and the figures that are made from finished runs."""
