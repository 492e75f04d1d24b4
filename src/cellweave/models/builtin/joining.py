"""From the network's maps to labelled objects, each with the probability that it is right."""

from dataclasses import dataclass

import numpy as np

from cellweave.labels.basins import INSIDE as TAKES_PART
from cellweave.labels.basins import OPEN_X, OPEN_Y, OPEN_Z, blur, find_basins
from cellweave.labels.grouping import group_labels
from cellweave.models.builtin.features import Evidence, collect, told_widths
from cellweave.models.builtin.maps import DEPTH, INSIDE
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.sums import VOXELS
from cellweave.objects import Objects

JOIN_LEVELS = (0.95, 0.85, 0.7, 0.5, 0.35)
_FRAGMENT_ODDS = 20  # real cells have folds that pass for walls; a clear wall still parts them
LEAST_CONFIDENCE = 0.4  # below about AP / (1 + AP), keeping an object lowers the expected AP


@dataclass(frozen=True)
class Candidates:
    """Every group of basins in some maps, however unlikely. The last three arrays have a row for each."""

    basins: np.ndarray
    candidate: np.ndarray  # of each basin, from 1
    confidence: np.ndarray
    voxels: np.ndarray
    width: np.ndarray  # in voxels, as the network tells it

    def kept(self, least: float = LEAST_CONFIDENCE) -> Objects:
        """Return those with at least this confidence."""
        kept = self.confidence >= least
        label = np.append(0, np.cumsum(kept) * kept).astype(np.uint32)
        removed = {f"confidence under {least}": int((~kept).sum())}
        return Objects(label[self.candidate][self.basins], np.append(0, self.confidence[kept]), removed)


def survey(
    maps: np.ndarray, kind: str, views: int, flat: bool, nuclei: Objects | None = None
) -> tuple[np.ndarray, Evidence]:
    """Cut the foreground into the basins of the depth map, and gather the evidence on them."""
    height = maps[..., DEPTH].astype(np.uint16) << 7
    for axis in range(flat, 3):
        blur(height, axis)
    inside = maps[..., INSIDE] > 127
    height += 1
    height *= inside
    links = inside * np.uint8(TAKES_PART | OPEN_X | OPEN_Y | OPEN_Z * (not flat))
    basins, peaks = find_basins(height, links)
    return basins, collect(basins, peaks, maps, kind, views, flat, nuclei)


def join(model: Model, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Return each basin's group, and the features of each group."""

    def likelihood(pairs: np.ndarray, contacts: np.ndarray, group: np.ndarray) -> np.ndarray:
        chance = model.join_probability(evidence.pair_features(pairs, contacts, group))
        odds = np.where(evidence.holds_fragment(pairs, group), _FRAGMENT_ODDS, 1)
        return chance * odds / (1 + chance * (odds - 1))

    group, pairs, contacts = group_labels(
        evidence.bodies[:, VOXELS], evidence.pairs, evidence.contacts, likelihood, JOIN_LEVELS
    )
    return group, evidence.object_features(pairs, contacts, likelihood(pairs, contacts, group), group)


def find_candidates(
    model: Model, maps: np.ndarray, kind: str, views: int, flat: bool, nuclei: Objects | None = None
) -> Candidates:
    """Return what maps seen along `views` axes hold. If `flat`, each plane has its own objects.

    `nuclei`, on the same grid, help to tell which basins make one cell.
    """
    basins, evidence = survey(maps, kind, views, flat, nuclei)
    group, features = join(model, evidence)
    named, candidate = np.unique(group, return_inverse=True)
    bodies = evidence.grouped(group)[0][named[1:]]
    confidence = model.object_confidence(features[named[1:]])
    return Candidates(basins, candidate, confidence, bodies[:, VOXELS], told_widths(bodies))
