"""Finding the one cell in a stack: the threshold recipes of Bajcsy et al. (2015), and `auto`."""
