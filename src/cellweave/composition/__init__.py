"""From 2D masks in up to three views to 3D cells."""
