"""What a recipe makes of a stack."""

import math
from dataclasses import dataclass

from cellweave.isolation.masks import Mask
from cellweave.isolation.thresholds import Threshold

FLAGS = {
    "no_cell": "no cell found",
    "threshold_at_limit": "the threshold is the first or last candidate",
    "at_edge": "the cell touches the edge of the field",
    "rival_object": "another object could be the cell",
    "faint": "the cell is faint against the noise",
    "vague_outline": "the outline depends much on the threshold",
    "out_of_focus": "out-of-focus light stretches the mask along z",
    "two_bodies": "two objects may be joined",
    "no_nucleus": "the object holds no nucleus",
    "several_nuclei": "the object held several nuclei, so it may be several cells",
}
"""Each reason for doubt: its column name, and the words that users read."""


@dataclass(frozen=True)
class Isolated:
    """A mask, and the record of how it was made."""

    mask: Mask
    threshold: Threshold
    counts: tuple[tuple[str, int], ...]
    """Each step, with the voxels that were left after it."""
    search_seconds: float
    steps_seconds: float
    flags: tuple[str, ...] = ()
    confidence: float = math.nan
    """From 0 to 1; only `auto` gives one."""
    nucleus: Mask | None = None
    """The cell's nucleus, if `auto` was given a nuclear stain and found one."""

    @property
    def voxels(self) -> int:
        return self.counts[-1][1]

    @property
    def emptied_by(self) -> str | None:
        """The step after which nothing was left, if there is one."""
        return next((step for step, count in self.counts if not count), None)

    @property
    def doubts(self) -> list[str]:
        """The flags in words."""
        emptied = f": step {self.emptied_by} left nothing"
        return [FLAGS[flag] + emptied * (flag == "no_cell") for flag in self.flags]
