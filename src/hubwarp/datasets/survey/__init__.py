"""What `hubwarp init` makes of the files that a user names."""
