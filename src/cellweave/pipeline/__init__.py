"""The steps in order: from files and arrays, through the science, to results."""
