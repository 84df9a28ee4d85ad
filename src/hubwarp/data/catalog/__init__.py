"""This package has the public data sets that hubwarp knows by name, and downloads them."""
