"""This package holds graphs in memory, as NumPy arrays and on a torch device."""
