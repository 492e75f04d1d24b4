"""Meshes, outlines and colours of labelled objects."""
