"""What the built-in network takes and gives. Training and inference share this."""

from collections.abc import Collection

import numpy as np

FORMAT = 2
"""The version of a model file."""

ROLES = ("nucleus", "membrane", "cytoplasm")
CONTEXT = np.array([-4, -2, 0, 2, 4])
"""The planes that the network sees of each role, counted from the one that it segments."""
INPUTS = len(ROLES) * len(CONTEXT) + 1
"""The last input channel holds `VIEW_MARKS[axis]` inside the plane and 0 in its padding."""
VIEW_MARKS = (128, 255, 255)
INPUT_SCALE = 1 / 64
"""What one step of the 8-bit input is worth."""
STRIDE = 16
"""A plane's sides must be multiples of this. The smaller network of format 1 takes half of it."""

KINDS = ("cells", "nuclei")
MAPS = ("inside", "edge", "depth", "rows", "columns", "width")
"""For each kind: three logits, the in-plane part of the direction to the object's centre, and a width."""
MAP_RANGES = np.array([6, 6, 6, 1, 1, 3])
"""A saved model gives each map as a byte, from minus its range (0) to its range (256)."""
WIDTH = 18.0
"""The `width` map is each object's own width, in octaves above this many pixels."""


def kinds_shown(roles: Collection[str]) -> list[str]:
    """Return the kinds of object that channels with these roles show."""
    shown = {"cells": "membrane" in roles or "cytoplasm" in roles, "nuclei": "nucleus" in roles}
    return [kind for kind in KINDS if shown[kind]]
