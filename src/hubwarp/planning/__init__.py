"""The jobs that a config needs, what they ask for, and which results are outdated."""
