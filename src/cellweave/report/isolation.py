"""The section of a result's report that shows how one cell was isolated."""

import math
from collections.abc import Sequence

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


def describe(outcomes: Sequence[Isolated]) -> list[Section]:
    """Show the threshold's curves and the voxels left after each step, for each time point."""
    title = "Threshold and steps" + ", t = {}" * (len(outcomes) > 1)
    return [_section(title.format(time), found) for time, found in enumerate(outcomes)]


def _section(heading: str, found: Isolated) -> Section:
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
    return Section(heading, text + doubts, figures=figures)
