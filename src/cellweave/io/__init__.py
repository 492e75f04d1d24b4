"""Files to and from stacks, labels and results. Only this package knows formats."""
