"""The readers of each format. Each one returns a `RawGraph`."""
