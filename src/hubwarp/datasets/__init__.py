"""From public or the user's files to a graph store."""
