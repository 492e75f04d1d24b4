"""The built-in network, and the way from its maps to objects."""
