"""Our `quality`: the mean average precision that the image itself suggests for some labels.

Two small networks read the image along rays (see `rays`). One says how well each object is likely to match
a true one, and the other how likely an uncovered place is to lie in a missed object.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources

import numpy as np
from scipy.special import expit, softmax

from cellweave.labels.counts import boxes, renumber
from cellweave.quality.estimate import rays
from cellweave.quality.reference import THRESHOLDS
from cellweave.stack import Region

FAULTS = ("loose outlines", "merged", "split", "spurious", "missed")

_RAYS, _PROBE_RAYS = 64, 16
_FALSE_ALARM = 0.02  # taken off each probe's density of missed objects, or empty space would add many


@dataclass(frozen=True)
class Tally:
    """The expected counts in a part of an image. Those of several parts add up."""

    hits: np.ndarray  # objects that match a true one, at each IoU threshold
    objects: float  # the number of labelled objects plus that of true ones
    blame: np.ndarray  # how much of the error is due to each of FAULTS


@dataclass(frozen=True)
class Quality:
    """A score from 0 to 1, and where the rest was lost: `score` and the values of `lost` add up to 1."""

    score: float
    lost: dict[str, float]

    @classmethod
    def of(cls, tallies: Iterable[Tally | None]) -> Quality:
        """Return the quality of all the parts of an image together."""
        if not (parts := list(filter(None, tallies))):
            return cls(0.0, dict.fromkeys(FAULTS, 0.0) | {"missed": 1.0})
        hits, blame = np.sum([part.hits for part in parts], 0), np.sum([part.blame for part in parts], 0)
        score = float(np.mean(hits / (sum(part.objects for part in parts) - hits)))
        return cls(score, dict(zip(FAULTS, ((1 - score) * blame / blame.sum()).tolist(), strict=True)))


def quality(
    channels: Mapping[str, np.ndarray], labels: np.ndarray, spacing: tuple[float, float, float]
) -> Quality:
    """Score ZYX labels by the image alone.

    Parameters
    ----------
    channels : mapping
        A ZYX volume under "nucleus", "membrane" or "cytoplasm". With only "nucleus" the labels are taken
        for nuclei, and otherwise for whole cells.
    spacing : (z, y, x)
        The voxel size, of which only the proportions matter.
    """
    return Quality.of([tally(channels, labels, spacing)])


def tally(
    channels: Mapping[str, np.ndarray],
    labels: np.ndarray,
    spacing: tuple[float, float, float],
    core: Region = (),
) -> Tally | None:
    """Return the counts behind `quality`, of the objects centred in `core` if given. None if it has none."""
    labels = renumber(labels)[0]
    counted = np.arange(1, int(labels.max()) + 1)
    if core:
        counted = counted[_inside(boxes(labels)[1:].reshape(-1, 2, 3).mean(axis=1), core)]
    if not len(counted):
        return None
    survey = Survey(labels, spacing, counted=counted, core=core)
    return survey.tally({role: survey.layout.soften(channel) for role, channel in channels.items()})


class Survey:
    """Rays through a sample of labels 1..N. They are cast once, and serve for any choice of channels."""

    def __init__(
        self,
        labels: np.ndarray,
        spacing: tuple[float, float, float],
        sample: int = 1000,
        counted: np.ndarray | None = None,
        core: Region = (),
    ) -> None:
        self.layout, self.sample, self.core = rays.Layout.of(labels, spacing), sample, core
        counted = np.arange(1, len(self.layout.sizes)) if counted is None else counted
        by_size = counted[np.argsort(self.layout.sizes[counted], kind="stable")]
        count = min(len(by_size), sample)
        self.each_stands_for = len(by_size) / count
        chosen = by_size[((np.arange(count) + 0.5) * self.each_stands_for).astype(int)]
        self.rays = rays.through_objects(self.layout, chosen, _RAYS)

    def tally(self, soft: Mapping[str, np.ndarray]) -> Tally:
        """Return the expected counts, given channels by role that have been through `layout.soften`."""
        inside = {role: rays.read_along(self.rays, image, self.layout) for role, image in soft.items()}
        outputs = _predict("objects", *rays.features(self.rays, inside, inside, self.layout.flat))
        logits, log_held, fault_logits = np.split(outputs, [len(THRESHOLDS), len(THRESHOLDS) + 1], axis=1)
        matches = np.minimum.accumulate(expit(logits), axis=1)
        held = np.maximum(np.exp(log_held[:, 0].clip(max=7)), matches[:, 0])  # true objects within each
        missed, weight = self._missed(soft, inside), self.each_stands_for
        blame = (1 - matches.mean(axis=1) + np.maximum(held - 1, 0)) @ softmax(fault_logits, axis=1)
        objects = weight * float(held.sum() + len(held)) + missed
        return Tally(weight * matches.sum(axis=0), objects, np.append(weight * blame, missed))

    def _missed(self, soft: Mapping[str, np.ndarray], inside: Mapping[str, np.ndarray]) -> float:
        """Estimate how many objects lie where there is no label."""
        places, voxels = rays.place_probes(self.layout, soft, 2 * self.sample)
        if self.core:
            is_counted = _inside(places, self.core)
            places, voxels = places[is_counted], voxels[is_counted]
        if not len(places):
            return 0.0
        probes = rays.around_probes(self.layout, places, _PROBE_RAYS)
        around = {role: rays.read_along(probes, image, self.layout) for role, image in soft.items()}
        density = np.exp(
            _predict("probes", *rays.features(probes, around, inside, self.layout.flat))[:, 0].clip(max=2)
        )
        return float(np.maximum(density - _FALSE_ALARM, 0) @ voxels / self.layout.typical)


def _inside(points: np.ndarray, region: Region) -> np.ndarray:
    starts, stops = np.array([(span.start, span.stop) for span in region]).T
    return np.asarray(((points >= starts) & (points < stops)).all(axis=1))


def _predict(network: str, ray_rows: np.ndarray, site_rows: np.ndarray) -> np.ndarray:
    """Pass each ray through two layers, average over each site's rays, and pass that through three more."""
    weights = _weights()

    def layer(number: int, rows: np.ndarray) -> np.ndarray:
        return rows @ weights[f"{network}.{number}.weight"].T + weights[f"{network}.{number}.bias"]

    hidden = ray_rows.reshape(-1, ray_rows.shape[-1])
    for number in (0, 1):
        hidden = np.maximum(layer(number, hidden), 0)
    hidden = np.hstack([hidden.reshape(*ray_rows.shape[:2], -1).mean(axis=1), site_rows])
    for number in (2, 3):
        hidden = np.maximum(layer(number, hidden), 0)
    return layer(4, hidden)


@functools.cache
def _weights() -> dict[str, np.ndarray]:
    """Load the two networks, "objects" and "probes", which training/fit_quality.py fits."""
    with resources.files(__package__).joinpath("judges.npz").open("rb") as file, np.load(file) as stored:
        return {name: values.astype(np.float32) for name, values in stored.items()}
