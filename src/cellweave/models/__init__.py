"""From an image to objects: the built-in network, and running it along three axes."""
