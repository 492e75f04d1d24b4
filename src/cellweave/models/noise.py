"""Telling a channel that holds only noise, in which a network would see things at some scale."""

import numba
import numpy as np

_TILE = (4, 64, 64)
_FAR = 6  # pixels
_SIGMAS = 6


@numba.njit(cache=True, nogil=True)
def has_structure(image: np.ndarray) -> bool:
    """Tell whether neighbouring pixels are more alike than those a little apart, in any tile or overall."""
    depth, rows, columns = image.shape
    if columns < 3 * _FAR:
        return True
    overall = overall_squares = 0.0
    for z in range(0, depth, _TILE[0]):
        for y in range(0, rows, _TILE[1]):
            for x in range(0, columns, _TILE[2]):
                tile = image[z : z + _TILE[0], y : y + _TILE[1], x : x + _TILE[2] + _FAR]
                total = squares = 0.0
                for k in range(tile.shape[0]):
                    for j in range(tile.shape[1]):
                        for i in range(tile.shape[2] - _FAR):
                            own = float(tile[k, j, i])
                            rise = (tile[k, j, i + _FAR] - own) ** 2 - (tile[k, j, i + 1] - own) ** 2
                            total, squares = total + rise, squares + rise**2
                if total > _SIGMAS * np.sqrt(squares):
                    return True
                overall, overall_squares = overall + total, overall_squares + squares
    return overall > _SIGMAS * np.sqrt(overall_squares)
