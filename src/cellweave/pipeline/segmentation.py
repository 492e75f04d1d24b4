"""What the steps of a command hand to one another for each time point."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cellweave.lazy import Volume
from cellweave.models.adapters.running import ViewMasks
from cellweave.stack import Region


@dataclass(frozen=True)
class Segmentation:
    """The `cells`, `nuclei` or both of one volume, as ZYX labels."""

    cells: Volume | None = None
    nuclei: Volume | None = None
    columns: Mapping[str, np.ndarray | pd.Series] = field(default_factory=dict)
    """More columns of the table: arrays with label i's value at i - 1, or Series indexed by label.

    The report counts boolean ones as flags.
    """
    removed: Mapping[str, int] = field(default_factory=dict)
    """How many objects were removed, by a reason that users can read."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """This volume's entry in the `details` of run.json, such as its cell width or its quality."""
    box: Region | None = None
    """Where objects were looked for, if not everywhere."""
    masks: ViewMasks | None = None
    """The 2D masks that the labels were composed from, if they are to be saved."""
    tissue: Volume | None = None
    """The objects before the user's options removed some, which are still a part of the tissue."""
    is_alone: bool = False
    """Whether this is one cell that was picked out, whose surroundings are unknown."""

    @property
    def volumes(self) -> dict[str, Any]:
        """Those of "cells" and "nuclei" that exist, by name."""
        both = {"cells": self.cells, "nuclei": self.nuclei}
        return {kind: labels for kind, labels in both.items() if labels is not None}

    @property
    def objects(self) -> Volume:
        """The labels that the table describes: the cells or, without them, the nuclei."""
        return next(iter(self.volumes.values()))

    def with_details(self, details: Mapping[str, Any]) -> Segmentation:
        return replace(self, details={**self.details, **details})
