"""Loop nests for CPU threads."""
