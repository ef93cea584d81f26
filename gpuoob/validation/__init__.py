"""Checks of the arguments of the public functions, and their conversion to core types."""
