"""The public data sets that hubwarp knows by name, and their downloads."""
