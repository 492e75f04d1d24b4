"""k-means and silhouettes, for cell types and for the published score."""

import numba
import numpy as np
from scipy.spatial.distance import cdist

from cellweave.threads import in_threads, shares

MOST_CLUSTERS = 10


def k_means(rows: np.ndarray, k: int) -> np.ndarray:
    """Return the clusters that scikit-learn's `KMeans(k, random_state=777)` finds.

    The published score depends on those starting centres, so they must not change with a library's version.
    """
    rows = rows - rows.mean(axis=0)
    centres, tolerance = _first_centres(rows, k), 1e-4 * rows.var(axis=0).mean()
    for _ in range(300):
        distances = cdist(rows, centres, "sqeuclidean")
        cluster = distances.argmin(axis=1)
        if len(empty := np.setdiff1d(np.arange(k), cluster)):
            cluster[np.argsort(-distances.min(axis=1), kind="stable")[: len(empty)]] = empty
        members = cluster == np.arange(k)[:, None]
        before, centres = centres, members @ rows / np.maximum(members.sum(axis=1, keepdims=True), 1)
        if ((centres - before) ** 2).sum() <= tolerance:
            break
    return cdist(rows, centres, "sqeuclidean").argmin(axis=1)


def _first_centres(rows: np.ndarray, k: int) -> np.ndarray:
    """Greedy k-means++."""
    rng = np.random.RandomState(777)
    chosen = [rng.choice(len(rows), p=np.full(len(rows), 1 / len(rows)))]
    nearest = cdist(rows[chosen], rows, "sqeuclidean")[0]
    for _ in range(1, k):
        draws = rng.uniform(size=2 + int(np.log(k))) * nearest.sum()
        candidates = np.searchsorted(nearest.cumsum(), draws).clip(max=len(rows) - 1)
        trials = np.minimum(nearest, cdist(rows[candidates], rows, "sqeuclidean"))
        best = trials.sum(axis=1).argmin()
        chosen.append(candidates[best])
        nearest = trials[best]
    return rows[chosen]


def silhouettes(rows: np.ndarray, clusters: list[np.ndarray]) -> list[float]:
    """Return the mean silhouette under each partition, from one pass over the pairs of rows."""
    # Rows that are together in every partition are one class, whose distances are summed only once.
    classes, of_row, counts = np.unique(
        np.transpose(clusters), axis=0, return_inverse=True, return_counts=True
    )
    columns = np.ascontiguousarray(rows[np.argsort(of_row.ravel(), kind="stable")].T)
    members = [np.eye(cluster.max() + 1)[cluster] for cluster in classes.T]
    stops, joined = counts.cumsum(), np.hstack(members)

    def summed(span: tuple[int, int]) -> np.ndarray:
        starts = range(span[0], span[1], 1024)
        return np.vstack(
            [_distance_sums(rows[i : min(i + 1024, span[1])], columns, stops) @ joined for i in starts]
        )

    sums = np.vstack(in_threads(summed, shares(len(rows))))
    parts = np.split(sums, np.cumsum([part.shape[1] for part in members])[:-1], axis=1)
    return [_silhouette(part, cluster) for part, cluster in zip(parts, clusters, strict=True)]


def _silhouette(sums: np.ndarray, cluster: np.ndarray) -> float:
    counts, own = np.bincount(cluster), (np.arange(len(cluster)), cluster)
    if np.count_nonzero(counts) < 2:
        return 0.0
    within = sums[own] / np.maximum(counts[cluster] - 1, 1)
    means = np.where(counts > 0, sums / np.maximum(counts, 1), np.inf)
    means[own] = np.inf
    between = means.min(axis=1)
    return float(
        np.mean((counts[cluster] > 1) * (between - within) / np.maximum(between, within).clip(1e-300))
    )


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _distance_sums(rows: np.ndarray, columns: np.ndarray, stops: np.ndarray) -> np.ndarray:
    sums, squared = np.zeros((len(rows), len(stops))), np.empty(columns.shape[1])
    for i in range(len(rows)):
        squared[:] = 0
        for channel in range(len(columns)):
            own, others = rows[i, channel], columns[channel]
            for j in range(len(squared)):
                squared[j] += (others[j] - own) ** 2
        for number, stop in enumerate(stops):
            part, total = squared[stops[number - 1] if number else 0 : stop], 0.0
            for j in range(len(part)):
                total += np.sqrt(part[j])
            sums[i, number] = total
    return sums
