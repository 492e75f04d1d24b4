"""Listing the images of a batch or a study."""
