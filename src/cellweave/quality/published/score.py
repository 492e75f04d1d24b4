"""The published score: two principal components of the 14 metrics, and the fitting of new ones."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.quality.published.metrics import NAMES, Metrics

LEAST_ROWS = 15
FAILURE = np.array([-1.0 if name.endswith("silhouette") else 0.0 for name in NAMES])
"""The metrics that stand for a run which cannot be scored, when a model is fitted."""


@dataclass(frozen=True)
class Published:
    """The score of one mask. Without a score, `reason` says why. Compare exponents, which cannot overflow."""

    score: float | None
    exponent: float | None
    pc1: float | None
    pc2: float | None
    cells: int
    metrics: dict[str, float | None]
    reason: str | None
    notes: list[str]


@dataclass(frozen=True)
class ScoreModel:
    """The numbers that turn the metrics into a score."""

    scaler_mean: np.ndarray
    scaler_scale: np.ndarray
    components: np.ndarray
    explained_variance_ratio: np.ndarray

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> ScoreModel:
        """Read one entry of a file's "models". Raises KeyError or ValueError if it is not one."""
        shapes = (len(NAMES), len(NAMES), (2, len(NAMES)), 2)
        fields = zip(cls.__annotations__, shapes, strict=True)
        model = cls(*(np.asarray_chkfinite(record[name], float).reshape(shape) for name, shape in fields))
        if (model.scaler_scale <= 0).any():
            raise ValueError("a scale is not positive")
        return model

    def project(self, metrics: np.ndarray) -> tuple[float, float, float]:
        """Return the exponent and the two components."""
        components = self.components @ ((metrics - self.scaler_mean) / self.scaler_scale)
        return float(self.explained_variance_ratio @ components), float(components[0]), float(components[1])

    def score(self, metrics: Metrics) -> Published:
        """Return the score, or the reason that there is none."""
        if metrics.reason:
            return Published(
                None, None, None, None, metrics.cells, metrics.values, metrics.reason, metrics.notes
            )
        exponent, pc1, pc2 = self.project(as_row(metrics))
        reason = None if exponent < 700 else f"It is too large to hold: its exponent is {exponent:.4g}."
        score = None if reason else math.exp(exponent)
        return Published(score, exponent, pc1, pc2, metrics.cells, metrics.values, reason, metrics.notes)


def published_models() -> dict[str, ScoreModel]:
    """Return the two published models, "tissue" and "cell_culture"."""
    stored = json.loads(resources.files(__package__).joinpath("published-models.json").read_bytes())
    return {name: ScoreModel.from_record(record) for name, record in stored["models"].items()}


def as_row(metrics: Metrics) -> np.ndarray:
    """Return the 14 metrics, or `FAILURE` if they are not all defined."""
    return FAILURE if metrics.reason else np.array(list(metrics.values.values()))


def fit_model(rows: Sequence[np.ndarray]) -> ScoreModel:
    """Fit a model to the metrics of many masks, good and bad."""
    table = np.array(rows)
    if len(table) < LEAST_ROWS:
        raise InputError(
            f"A model needs {LEAST_ROWS} segmentations, not {len(table)}. Add images or thresholds."
        )
    constant = np.ptp(table, axis=0) == 0
    if constant.all():
        raise InputError(
            "Every segmentation has the same metrics, so there is nothing to fit. "
            "Check the channels, and use images with more than 10 cells."
        )
    mean, scale = table.mean(axis=0), np.where(constant, 1, table.std(axis=0))
    _, singular, axes = np.linalg.svd((table - mean) / scale, full_matrices=False)
    signs = np.where([axes[0].sum() < 0, axes[1, :2].sum() < 0], -1, 1)
    return ScoreModel(mean, scale, axes[:2] * signs[:, None], singular[:2] ** 2 / np.sum(singular**2))
