"""This package puts a finished run to use: evaluation, predictions, `load_run` and exports."""
