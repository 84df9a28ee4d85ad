"""This package reads a run's records and traces the run's origin. It does not import torch."""
