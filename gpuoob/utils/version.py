"""The package version, in the lowest layer so that reports can show it."""

__version__ = "0.1.0"
