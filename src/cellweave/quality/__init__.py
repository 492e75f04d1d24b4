"""How good a segmentation is: against a reference, by the published score, and by the image's evidence."""
