"""This package checks feature columns, and encodes them as numbers."""
