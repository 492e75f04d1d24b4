"""What a method finds of one kind of object."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Objects:
    """ZYX labels 1..N, with `confidence[label]` from 0 to 1."""

    labels: np.ndarray
    confidence: np.ndarray
    removed: Mapping[str, int] = field(default_factory=dict)
    """How many more were seen but left out, by reason."""
