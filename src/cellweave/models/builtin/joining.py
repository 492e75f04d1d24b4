"""From the network's maps to labelled objects, each with the probability that it is right."""

from dataclasses import dataclass

import numpy as np

from cellweave.labels.basins import INSIDE as TAKES_PART
from cellweave.labels.basins import OPEN_X, OPEN_Y, OPEN_Z, blur, choose_steps, follow_steps
from cellweave.labels.counts import relabel
from cellweave.labels.grouping import group_labels
from cellweave.models.builtin.features import Evidence, collect, sum_by_label, told_widths
from cellweave.models.builtin.maps import DEPTH, INSIDE
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.sums import VOXELS
from cellweave.objects import Objects
from cellweave.threads import in_threads

JOIN_LEVELS = (0.95, 0.85, 0.7, 0.5, 0.35)
_DOUBTFUL, _WORTH_A_TRY, _CLEARLY_BETTER = 0.7, 0.03, 0.2  # a confidence, a join's chance, and a gain
_FRAGMENT_ODDS = 20  # real cells have folds that pass for walls; a clear wall still parts them
_PAIRS_AT_ONCE = 4096  # their features then fit the processor's cache
LEAST_CONFIDENCE = 0.4  # below about AP / (1 + AP), keeping an object lowers the expected AP


@dataclass(frozen=True)
class Candidates:
    """Every group of basins in some maps, however unlikely. The last three arrays have a row for each."""

    labels: np.ndarray
    confidence: np.ndarray
    voxels: np.ndarray
    width: np.ndarray  # in voxels, as the network tells it

    def kept(self, least: float = LEAST_CONFIDENCE) -> Objects:
        """Return those with at least this confidence."""
        kept = self.confidence >= least
        labels = relabel(self.labels, np.append(0, np.cumsum(kept) * kept))
        removed = {f"confidence under {least}": int((~kept).sum())}
        return Objects(labels, np.append(0, self.confidence[kept]), removed)


def survey(
    maps: np.ndarray, kind: str, views: int, flat: bool, nuclei: Objects | None = None
) -> tuple[np.ndarray, Evidence]:
    """Cut the foreground into the basins of the depth map, and gather the evidence on them."""
    basins, peaks = follow_steps(_steps_uphill(maps, flat))
    return basins, collect(basins, peaks, maps, kind, views, flat, nuclei)


def _steps_uphill(maps: np.ndarray, flat: bool) -> np.ndarray:
    height = np.left_shift(maps[..., DEPTH], 7, dtype=np.uint16)
    for axis in range(flat, 3):
        blur(height, axis)
    links = maps[..., INSIDE] >> 7
    height += 1
    height *= links
    links *= TAKES_PART | OPEN_X | OPEN_Y | OPEN_Z * (not flat)
    return choose_steps(height, links)


class _JoinChances:
    """How likely touching groups are one object. Only groups that have grown are scored again."""

    def __init__(self, model: Model, evidence: Evidence) -> None:
        self.model, self.evidence = model, evidence
        self.voxels, self.pairs, self.chances = (
            np.zeros(len(evidence.bodies)),
            evidence.pairs,
            np.zeros(len(evidence.pairs)),
        )

    def __call__(self, pairs: np.ndarray, contacts: np.ndarray, group: np.ndarray) -> np.ndarray:
        voxels = np.bincount(group, self.evidence.bodies[:, VOXELS], len(group))
        has_changed = voxels != self.voxels
        is_stale, chances = has_changed[pairs].any(axis=1), np.empty(len(pairs))
        # Pairs are sorted, so those of unchanged groups are in the same order as before.
        chances[~is_stale] = self.chances[~has_changed[self.pairs].any(axis=1)]
        if len(stale := np.flatnonzero(is_stale)):
            groups = self.evidence.grouped(pairs, contacts, group)

            def ask(start: int) -> None:
                rows = stale[start : start + _PAIRS_AT_ONCE]
                features = self.evidence.some_pair_features(pairs[rows], contacts[rows], groups)
                chance = self.model.join_probability(features)
                odds = np.where(self.evidence.holds_fragment(pairs[rows], groups), _FRAGMENT_ODDS, 1)
                chances[rows] = chance * odds / (1 + chance * (odds - 1))

            in_threads(ask, range(0, len(stale), _PAIRS_AT_ONCE))
        self.voxels, self.pairs, self.chances = voxels, pairs, chances
        return chances


def join(model: Model, evidence: Evidence, mend: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return each basin's group, and the features of each group.

    With `mend`, doubtful neighbours also join if they make a far surer object, as a long rod's halves do.
    """
    chances = _JoinChances(model, evidence)
    group, pairs, contacts = group_labels(
        evidence.bodies[:, VOXELS], evidence.pairs, evidence.contacts, chances, JOIN_LEVELS
    )
    features = evidence.object_features(pairs, contacts, chances(pairs, contacts, group), group)
    if not mend:
        return group, features
    voxels = np.bincount(group, evidence.bodies[:, VOXELS], len(group))
    confidence = _confidence(model, features, group)

    def if_doubtful(pairs: np.ndarray, contacts: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return chances(pairs, contacts, whole[group]) * (confidence[pairs] < _DOUBTFUL).all(axis=1)

    whole, pairs, contacts = group_labels(voxels, pairs, contacts, if_doubtful, [_WORTH_A_TRY])
    joined = whole[group]
    new = evidence.object_features(pairs, contacts, chances(pairs, contacts, joined), joined)
    as_parts = np.bincount(whole, np.maximum(confidence - LEAST_CONFIDENCE, 0), len(whole))
    wins = _confidence(model, new, joined) - LEAST_CONFIDENCE > as_parts + _CLEARLY_BETTER
    wins &= np.bincount(whole, minlength=len(whole)) > 1
    features[wins] = new[wins]
    return np.where(wins[joined], joined, group), features


def _confidence(model: Model, features: np.ndarray, group: np.ndarray) -> np.ndarray:
    confidence, named = np.zeros(len(group)), np.unique(group)
    confidence[named] = model.object_confidence(features[named])
    return confidence


def find_candidates(
    model: Model,
    maps: np.ndarray,
    kind: str,
    views: int,
    flat: bool,
    nuclei: Objects | None = None,
    mend: bool = False,
) -> Candidates:
    """Return what maps seen along `views` axes hold. If `flat`, each plane has its own objects.

    `nuclei`, on the same grid, help to tell which basins make one cell.
    """
    basins, evidence = survey(maps, kind, views, flat, nuclei)
    group, features = join(model, evidence, mend)
    named, candidate = np.unique(group, return_inverse=True)
    bodies = sum_by_label(candidate, evidence.bodies, len(named))[1:]
    confidence = model.object_confidence(features[named[1:]])
    return Candidates(relabel(basins, candidate), confidence, bodies[:, VOXELS], told_widths(bodies))
