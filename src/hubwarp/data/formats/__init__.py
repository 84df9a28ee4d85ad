"""This package has a reader for each format. Every reader returns a `RawGraph`."""
