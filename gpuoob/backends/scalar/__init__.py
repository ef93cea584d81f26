"""Scalar rules that both compilers take. docs/architecture.md describes the subset of Python that they keep to."""
