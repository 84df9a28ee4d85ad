"""This package holds the networks that the workflow trains."""
