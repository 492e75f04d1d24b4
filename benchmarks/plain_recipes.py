"""The six recipes in plain SciPy, step by step as defined: the yardstick of the benchmark and the tests."""

import numpy as np
from scipy import ndimage

CUBE = np.ones((3, 3, 3), bool)


def to_levels(volume):
    if volume.dtype == np.uint8:
        return volume
    values = volume.astype(float) - volume.min()
    return np.rint(values * 255 / (values.max() or 1)).astype(np.uint8)


def minimum_error(levels, candidates):
    histogram, values = np.bincount(levels.ravel(), minlength=256), np.arange(256)
    points = []  # (t, J), with a run of equal values as one point
    for t in candidates:
        j = 0.0
        for side in (values <= t, values > t):
            used = side & (histogram > 0)
            share = histogram[used].sum() / levels.size
            spread = np.sqrt(np.cov(values[used], fweights=histogram[used], ddof=0)) if share else 0
            j += share * np.log(spread / share) if min(share, spread) >= 1e-6 else np.nan
        if not points or j != points[-1][1]:
            points.append((t, j))
    minima = [b for a, b, c in zip(points, points[1:], points[2:], strict=False) if a[1] > b[1] < c[1]]
    defined = [point for point in points if not np.isnan(point[1])]
    return min(minima or defined or [(0, 0)], key=lambda point: point[1])[0]


def count_objects(levels, t, min_size):
    return int((np.bincount(ndimage.label(levels > t)[0].ravel())[1:] > min_size).sum())


def stable_state(levels, candidates, min_size):
    n = [count_objects(levels, t, min_size) for t in candidates]
    f = [int((levels > t).sum()) for t in candidates]
    dn = {i: (n[i] - n[i + 1]) / n[i] for i in range(len(n) - 1) if n[i] > 0 and n[i] >= n[i + 1]}
    df = {i: (f[i] - f[i + 1]) / f[i] for i in range(len(f) - 1) if f[i] > 0}
    if stable := [i for i in dn if dn[i] < 0.01 and df[i] < 0.01]:
        return candidates[min(stable, key=df.get)]
    if pairs := [i for i in dn if i + 1 in dn]:
        return candidates[min(pairs, key=lambda i: abs(dn[i] - dn[i + 1])) + 1]
    return candidates[0]


def apply(step, mask):
    if step == "F":
        labels, count = ndimage.label(~mask)
        return ~_on_faces(labels, count, (0, 1, 2))[labels]
    if step in ("M1", "M2"):
        for erode in (step == "M2", step == "M1", step == "M1", step == "M2"):
            mask = (
                ndimage.binary_erosion(mask, CUBE, border_value=1)
                if erode
                else ndimage.binary_dilation(mask, CUBE)
            )
        return mask
    labels, count = ndimage.label(mask)
    if step == "E":
        return mask & ~_on_faces(labels, count, (1, 2))[labels]
    return labels == np.bincount(labels.ravel())[1:].argmax() + 1 if count else mask


def run(volume, steps, candidates=range(1, 255), min_size=500):
    """Return the mask, and the count after each step."""
    levels = to_levels(volume)
    t = minimum_error(levels, candidates) if steps[0] == "T1" else stable_state(levels, candidates, min_size)
    mask = levels > t
    counts = [np.count_nonzero(mask)]
    for step in steps[1:]:
        mask = apply(step, mask)
        counts.append(np.count_nonzero(mask))
    return mask, counts


def _on_faces(labels, count, axes):
    touching = np.zeros(count + 1, bool)
    for axis in axes:
        touching[labels.take([0, -1], axis)] = True
    touching[0] = False
    return touching
