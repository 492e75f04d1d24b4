"""The napari plugin: a reader for result folders, and widgets that call the public functions."""
