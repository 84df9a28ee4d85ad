"""Inference, predictions, and a finished run."""
