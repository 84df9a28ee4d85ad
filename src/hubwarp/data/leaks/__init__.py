"""This package finds the feature columns that give the labels away, and keeps them out."""
