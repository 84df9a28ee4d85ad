"""This package is `hubwarp init`, which writes a first config from the user's files."""
