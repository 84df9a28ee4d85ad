"""This package holds a graph's examples, and splits them into training, validation and test."""
