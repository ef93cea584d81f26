"""One analysis per file, each written once for every source and backend."""
