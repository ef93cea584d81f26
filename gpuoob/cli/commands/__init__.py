"""One module per command. A module that defines `command` is registered under its own name."""
