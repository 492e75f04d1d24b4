"""Sizes, shapes, intensities and contacts of labelled objects."""
