"""Bringing batches to the device: sampling and fetching, ahead of the step that uses them."""
