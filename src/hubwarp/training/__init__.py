"""This package holds the probe and train stages, with the training step and checkpoints."""
