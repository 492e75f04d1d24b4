"""Sizes, shapes, intensities, contacts and surfaces of labelled objects."""
