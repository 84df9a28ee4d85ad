"""This package samples batches and brings them to the device, ahead of the step that uses them."""
