"""From a config to the jobs that it needs, and from finished runs to tables."""
