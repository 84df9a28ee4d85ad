"""This package defines the config file's keys, their defaults and their checks."""
