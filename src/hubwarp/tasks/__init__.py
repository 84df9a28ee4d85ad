"""What a model learns: its targets, loss, metrics and outputs."""
