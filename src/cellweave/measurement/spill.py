"""Taking out of each object's mean the light that blur carries into it from the objects that it touches.

That light is a share of the mean which grows with the object's contacts for its size, so a sliver of a dim
cell between bright ones would otherwise be called positive.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_MOST_SHARE = 0.55  # taking out more would mostly add noise
_SHARES = np.arange(0.04, 0.33, 0.04)  # of a typical object's light, that are tried
_EVIDENCE = 6.0  # log-likelihood by which the populations must get narrower


@dataclass(frozen=True)
class Surroundings:
    """By object: its own mean, that of its neighbours weighted by contact, and its contacts per voxel."""

    own: np.ndarray
    around: np.ndarray
    exposure: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, table: pd.DataFrame, contacts: pd.DataFrame) -> Surroundings:
        """The tables may hold several time points and, under `image`, several images."""
        keys = [name for name in ("image", "t") if name in table]
        rows = pd.MultiIndex.from_frame(table[[*keys, "label"]])
        a, b = (rows.get_indexer(pd.MultiIndex.from_frame(contacts[[*keys, f"label_{end}"]])) for end in "ab")
        near, far, faces = np.append(a, b), np.append(b, a), np.tile(contacts["faces"].to_numpy(float), 2)
        is_known = np.isfinite(values[far])
        near, far, faces = near[is_known], far[is_known], faces[is_known]
        touching = np.bincount(near, faces, len(table))
        around = np.bincount(near, faces * values[far], len(table)) / touching.clip(1)
        return cls(values, around, touching / table["voxels"].to_numpy(float))

    def unmixed(self, spill: float) -> np.ndarray:
        """Return the means without the neighbours' light, which reaches `spill` voxels deep."""
        share = (spill * self.exposure).clip(max=_MOST_SHARE)
        return (self.own - share * self.around) / (1 - share)

    def find_spill(self, threshold: float, is_used: np.ndarray) -> float:
        """Return the spill that makes the populations on both sides of a threshold narrowest, or 0."""
        is_used = is_used & np.isfinite(self.own) & (self.exposure > 0)
        sides = is_used & (self.own <= threshold), is_used & (self.own > threshold)
        if min(side.sum() for side in sides) < 3:
            return 0

        def width(spill: float) -> float:
            """Unmixing stretches all values, so spreads count beside the distance between the populations."""
            dim, bright = (self.unmixed(spill)[side] for side in sides)
            distance = max(np.median(bright) - np.median(dim), 1e-30)
            spreads = [np.abs(one - np.median(one)).mean() / distance + 1e-9 for one in (dim, bright)]
            return float(np.log(spreads) @ [len(dim), len(bright)])

        best = min(_SHARES / np.median(self.exposure[is_used]), key=width)
        return float(f"{best:.2g}") if width(best) < width(0) - _EVIDENCE else 0
