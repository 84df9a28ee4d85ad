"""Feature rows on the host, and the hot ones beside the model."""
