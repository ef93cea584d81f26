"""One module per model library. Each calls `register_adapter`, and is discovered without being listed.

Every module here is imported on the first evaluation of any model, so none may import its library at the top level.
"""
