"""Sources of in-bag counts and OOB predictions. Each yields blocks, and can be iterated again."""
