"""Recipes as sequences of steps, and running several on one stack without doing any step twice.

Voxels are connected by their faces. E deletes components that touch a side, but not the first or last slice.
F fills background that touches none of the six faces. L keeps the largest component; of equals, the first.
M1 and M2 use a cube of 3 × 3 × 3 voxels, and ignore positions beyond the volume.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cellweave.errors import InputError
from cellweave.isolation.auto import find_cell
from cellweave.isolation.components import filled, largest, without_edge_objects
from cellweave.isolation.masks import Mask
from cellweave.isolation.outcome import Isolated
from cellweave.isolation.thresholds import Levels, Threshold, minimum_error, stable_state
from cellweave.isolation.unpadding import Unpadded

Steps = tuple[str, ...]

RECIPES: dict[str, Steps] = {
    "auto": ("auto",),
    "A1": ("T1", "E"),
    "A2": ("T2", "E"),
    "A11": ("T1", "E", "F", "L", "M1", "L"),
    "A12": ("T1", "E", "F", "L", "M2", "L"),
    "A21": ("T2", "E", "F", "L", "M1", "L"),
    "A22": ("T2", "E", "F", "L", "M2", "L"),
}

_STEPS: dict[str, Callable[[Mask], Mask]] = {
    "E": without_edge_objects,
    "F": filled,
    "L": largest,
    "M1": lambda mask: mask.dilated().eroded().eroded().dilated(),
    "M2": lambda mask: mask.eroded().dilated().dilated().eroded(),
}


def parse_recipe(recipe: str) -> Steps:
    """Return the steps of a named recipe, or of a sequence such as "T1,F,L", in any letter case."""
    named = {name.upper(): steps for name, steps in RECIPES.items()}
    first, *rest = re.split(r"[\s,;]+", str(recipe).strip(" ,;").upper())
    if (first in named or re.fullmatch(r"T1|T2|T=-?\d*\.?\d+(E-?\d+)?", first)) and set(rest) <= set(_STEPS):
        return (*named.get(first, [first]), *rest)
    raise InputError(
        f"--recipe {recipe} is not a recipe. Use one of {', '.join(RECIPES)}, or list steps: "
        f"first T1, T2 or T=VALUE, then any of {', '.join(_STEPS)}, as in T1,F,L."
    )


@dataclass(frozen=True)
class Search:
    """The options of the two threshold searches."""

    candidates: range = range(1, 255)
    min_size: int = 500

    @classmethod
    def parse(cls, thresholds: str | range, min_size: int) -> Search:
        """Check the options; `thresholds` is a range, or "FIRST:LAST[:STEP]" with the last included."""
        candidates = thresholds if isinstance(thresholds, range) else range(0)
        if match := re.fullmatch(r"(\d+)(?::|\.\.|-)(\d+)(?::([1-9]\d*))?", str(thresholds).strip()):
            candidates = range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))
        if not (candidates and 0 <= candidates[0] <= candidates[-1] <= 255):
            raise InputError(
                f"--thresholds {thresholds} is not a rising range within 0 to 255. Give FIRST:LAST or "
                "FIRST:LAST:STEP, such as 1:9. Data that is not 8-bit is mapped to 0 to 255 first."
            )
        if min_size < 0:
            raise InputError(f"--min-size is {min_size}. Give a number of voxels, 0 or more.")
        return cls(candidates, min_size)

    def __str__(self) -> str:
        return f"{self.candidates[0]}:{self.candidates[-1]}:{self.candidates.step}"


class Isolator:
    """Runs recipes on one ZYX volume. A beginning that recipes share is computed once, and timed in each."""

    def __init__(
        self, volume: np.ndarray, nucleus: np.ndarray | None = None, search: Search | None = None
    ) -> None:
        self._data, self._search = Unpadded.of(volume), search or Search()
        self._volume = self._data.volume
        self._nucleus = None if nucleus is None else Unpadded.of(nucleus, self._data.box).volume
        self._done: dict[Steps, Isolated] = {}

    def run(self, steps: Steps) -> Isolated:
        found, restore = self._run(steps), self._data.restore
        return replace(found, mask=restore(found.mask), nucleus=found.nucleus and restore(found.nucleus))

    def _run(self, steps: Steps) -> Isolated:
        if steps not in self._done:
            found = self._next(self._run(steps[:-1]), steps[-1]) if steps[1:] else self._first(steps[0])
            if not found.voxels and "no_cell" not in found.flags:
                found = replace(found, flags=("no_cell", *found.flags))
            self._done[steps] = found
        return self._done[steps]

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self._volume)

    def _first(self, step: str) -> Isolated:
        if step == "auto":
            return find_cell(self._volume, self._nucleus, self._data.masked)
        start = time.perf_counter()
        if step == "T1":
            threshold = minimum_error(self._levels, self._search.candidates)
        elif step == "T2":
            threshold = stable_state(self._levels, self._search.candidates, self._search.min_size)
        else:
            threshold = Threshold(float(step[2:]), "given")
        searched = time.perf_counter()
        if threshold.level is None:
            mask = Mask.above(self._volume, np.float64(threshold.value))
        else:
            mask = Mask.above(self._levels.array, threshold.level)
        flags = ("threshold_at_limit",) * threshold.at_limit
        counts = (("T", mask.count()),)
        return Isolated(mask, threshold, counts, searched - start, time.perf_counter() - searched, flags)

    @staticmethod
    def _next(before: Isolated, step: str) -> Isolated:
        start = time.perf_counter()
        mask = _STEPS[step](before.mask) if before.voxels else before.mask
        counts = (*before.counts, (step, mask.count()))
        return replace(
            before, mask=mask, counts=counts, steps_seconds=before.steps_seconds + time.perf_counter() - start
        )
