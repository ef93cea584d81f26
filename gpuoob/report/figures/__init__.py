"""Functions that draw host arrays on Matplotlib axes. None imports Matplotlib until it is called."""
