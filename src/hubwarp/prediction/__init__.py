"""A finished run's answers: evaluation, predictions, `load_run` and exports."""
