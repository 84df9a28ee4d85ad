"""The checks and encodings that turn columns of features into numbers."""
