"""File readers and writers. The modules that import Polars are imported only when a table is read or written."""
