"""This package draws an experiment's figures from its tables alone."""
