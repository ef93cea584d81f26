"""Data types that every layer shares. They hold arrays, and launch nothing."""
