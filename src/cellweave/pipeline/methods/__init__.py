"""The ways from an image, or from 2D masks, to 3D objects."""
