"""`evaluate` and `evaluate_model`."""
