"""Telling a channel that holds only noise, in which a network would see things at some scale."""

import numba
import numpy as np

_TILE = (4, 64, 64)
_FAR = 6  # pixels
_SIGMAS = 7
_SAMPLE = 100_000


@numba.njit(cache=True, nogil=True)
def has_structure(image: np.ndarray) -> bool:
    """Tell whether the image bends more over a few pixels than over one, in any tile or overall.

    White noise bends alike at any distance, and uneven light hardly bends at all.
    """
    depth, rows, columns = image.shape
    if columns < 3 * _FAR:
        return True
    overall = overall_squares = 0.0
    for z in range(0, depth, _TILE[0]):
        for y in range(0, rows, _TILE[1]):
            for x in range(0, columns, _TILE[2]):
                tile = image[z : z + _TILE[0], y : y + _TILE[1], x : x + _TILE[2] + 2 * _FAR]
                total = squares = 0.0
                for k in range(tile.shape[0]):
                    for j in range(tile.shape[1]):
                        row = tile[k, j]
                        for i in range(_FAR, len(row) - _FAR):
                            twice = 2 * float(row[i])
                            far, near = row[i - _FAR] - twice + row[i + _FAR], row[i - 1] - twice + row[i + 1]
                            rise = far**2 - near**2
                            total, squares = total + rise, squares + rise**2
                if total > _SIGMAS * np.sqrt(squares):
                    return True
                overall, overall_squares = overall + total, overall_squares + squares
    return overall > _SIGMAS * np.sqrt(overall_squares)


def is_smoothed_noise(image: np.ndarray) -> bool:
    """Tell whether an image is Gaussian grain about a pixel wide, with nothing that stands out from it."""
    if image.shape[2] < 6 * _FAR:
        return False
    rows = image.reshape(-1, image.shape[2])[:: image.size // _SAMPLE | 1].astype(float)
    mean, spread = rows.mean(), rows.std()
    # A filter smooths less at the image's border, where noise therefore stands out.
    inner = image[tuple(slice(2, -2) if side > 4 else slice(None) for side in image.shape)]
    if not spread or inner.max() > mean + _SIGMAS * spread:
        return False
    scores = (rows - mean) / spread
    near, *far = (np.mean(scores[:, lag:] * scores[:, :-lag]) for lag in (1, 5, 7, 9))
    skew, kurtosis = np.mean(scores**3), np.mean(scores**4) - 3
    return bool(near > 0.5 and np.abs(far).max() < 0.04 and abs(skew) < 0.35 and abs(kurtosis) < 0.4)
