"""Running any method on an image in overlapping blocks, and stitching what it finds."""
