"""This package plans a config's jobs and their resources, and finds the outdated results."""
