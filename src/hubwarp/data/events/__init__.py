"""This package imports a graph of events: its log, its examples and the values of its edges."""
