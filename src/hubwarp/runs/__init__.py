"""A run's records, and what they say of its origin. This package imports no torch."""
