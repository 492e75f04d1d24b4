"""From the network's maps to labelled objects, each with the probability that it is right."""

import numpy as np

from cellweave.labels.basins import INSIDE as TAKES_PART
from cellweave.labels.basins import OPEN_X, OPEN_Y, OPEN_Z, blur, find_basins
from cellweave.labels.grouping import group_labels
from cellweave.models.evidence import Evidence, collect
from cellweave.models.maps import DEPTH, INSIDE
from cellweave.models.model import Model
from cellweave.objects import Objects

JOIN_LEVELS = (0.95, 0.85, 0.7, 0.5, 0.35)
LEAST_CONFIDENCE = 0.4  # below about AP / (1 + AP), keeping an object lowers the expected AP


def survey(maps: np.ndarray, kind: str, views: int, flat: bool) -> tuple[np.ndarray, Evidence]:
    """Cut the foreground into the basins of the depth map, and gather the evidence on them."""
    height = maps[..., DEPTH].astype(np.uint16) << 7
    for axis in range(flat, 3):
        blur(height, axis)
    inside = maps[..., INSIDE] > 127
    height += 1
    height *= inside
    links = inside * np.uint8(TAKES_PART | OPEN_X | OPEN_Y | OPEN_Z * (not flat))
    basins, peaks = find_basins(height, links)
    return basins, collect(basins, peaks, maps, kind, views, flat)


def join(model: Model, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Return each basin's group, and the features of each group."""

    def likelihood(pairs: np.ndarray, contacts: np.ndarray, group: np.ndarray) -> np.ndarray:
        return model.judge("join", evidence.pair_features(pairs, contacts, group))

    group, pairs, contacts = group_labels(
        evidence.bodies[:, 0], evidence.pairs, evidence.contacts, likelihood, JOIN_LEVELS
    )
    return group, evidence.object_features(pairs, contacts, likelihood(pairs, contacts, group), group)


def find_objects(
    model: Model, maps: np.ndarray, kind: str, views: int, flat: bool, least: float = LEAST_CONFIDENCE
) -> Objects:
    """Return the objects in maps seen along `views` axes. If `flat`, each plane has its own objects."""
    basins, evidence = survey(maps, kind, views, flat)
    group, features = join(model, evidence)
    named = np.unique(group[1:])
    confidence = model.judge("right", features[named])
    kept = confidence >= least
    label = np.zeros(len(group), np.uint32)
    label[named[kept]] = np.arange(1, kept.sum() + 1)
    removed = {f"confidence under {least}": int((~kept).sum())}
    return Objects(label[group][basins], np.append(0, confidence[kept]), removed)
