"""Cell types by k-means, and how alike the cells of one type are."""

import numpy as np

from cellweave.clustering import MOST_CLUSTERS, k_means, silhouettes


def partitions(rows: np.ndarray) -> list[np.ndarray]:
    """Return each row's cluster for k = 1 to 10."""
    return [k_means(rows, k) for k in range(1, MOST_CLUSTERS + 1)]


def first_component(scatter: np.ndarray) -> float:
    """Return the first principal component's share of a scatter matrix's variance, or 1 if that is 0."""
    total = np.trace(scatter)
    return float(np.linalg.eigvalsh(scatter)[-1] / total) if total > 0 else 1.0


def likeness(raw: np.ndarray, standardised: np.ndarray, clusters: list[np.ndarray]) -> list[float]:
    """Return three measures of how alike the cells of a cluster are, each averaged over the partitions.

    They are 1 / (1 + coefficient of variation), the first principal component's share, and the silhouette.
    """
    variation = component = 0.0
    for cluster in clusters:
        for members in (cluster == number for number in np.unique(cluster)):
            weight, rows = members.mean() / len(clusters), standardised[members]
            constant, mean = np.ptp(raw[members], axis=0) == 0, raw[members].mean(axis=0)
            ratios = (raw[members].std(axis=0) * ~constant) / np.where(mean == 0, 1, mean)
            counted = constant | (mean != 0)
            variation += weight * ratios[counted].sum() / max(counted.sum(), 1)
            centred = rows - rows.mean(axis=0)
            component += weight * (first_component(centred.T @ centred) if rows.sum() else 1)
    silhouette = (1 + sum(silhouettes(standardised, clusters[1:]))) / len(clusters)
    return [float(1 / (1 + variation)), float(component), float(silhouette)]
