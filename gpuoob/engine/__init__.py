"""The context of an evaluation, the passes over its source, and the interfaces of tasks and metrics."""
