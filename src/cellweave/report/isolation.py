"""The section of a result's report that shows how one cell was isolated."""

import math

import numpy as np

from cellweave.isolation.outcome import Isolated
from cellweave.report.categories import profiles
from cellweave.report.charts import lines
from cellweave.report.page import Section, readable

_CURVES = {
    "J": ("Minimum error", "J"),
    "n": ("Large objects", "objects"),
    "f": ("Foreground", "share of voxels"),
}


def isolation_section(found: Isolated) -> Section:
    """Show the threshold's curves and the voxels left after each step."""
    total = math.prod(found.mask.shape)
    steps, counts = zip(("all", total), *found.counts, strict=True)
    figures = [profiles(steps, {"voxels": counts}, "Voxels after each step", "voxels")]
    curves = found.threshold.curve
    for name in [name for name in curves if name != "t"]:
        values = np.array(curves[name]) / total if name == "f" else curves[name]
        title, label = _CURVES[name]
        figures.append(lines(curves["t"], {name: values}, title, "threshold", label))
    text = f"The threshold is {readable(found.threshold.value)} ({found.threshold.rule})."
    doubts = "".join(f" Doubtful: {doubt}." for doubt in found.doubts)
    return Section("Threshold and steps", text + doubts, figures=figures)
