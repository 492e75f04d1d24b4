"""Telling voxels that hold no data from the background: padding, masked regions and blank planes."""

from collections.abc import Collection

import numpy as np

_SAMPLE = 500_000
_LEAST_LEVELS = 3  # a drawing with fewer grey levels has no background of its own


def padding_value(image: np.ndarray) -> float | None:
    """Return the value of the voxels that hold no data, or None if there are none.

    That is the lowest value, if a gap parts it from the background's noise. The zeros of a photon
    counter have no such gap, and neither has the black around objects that were cut out tightly.
    """
    values = image.ravel()
    values = values[:: max(values.size // _SAMPLE, 1) | 1]
    lowest = values.min()
    rest = values[values > lowest]
    levels = np.unique(rest)
    if len(levels) < _LEAST_LEVELS or len(values) - len(rest) < 2:
        return None
    dark, below, middle, bright, peak = np.percentile(rest, (5, 25, 50, 99.8, 99.99)).tolist()
    if dark - float(lowest) <= 2 * (below - dark) + 2 * float(np.diff(levels).min()):
        return None
    # Over a background, the bright end reaches further from the median than the dark end does.
    reach = max((bright - middle) / 2.5, (peak - middle) / 3.3)
    has_background = 2 * len(rest) > len(values) or reach > middle - dark
    return float(lowest) if has_background else None


def within_margins(volumes: Collection[np.ndarray]) -> tuple[slice, ...]:
    """Return the window inside the blank margins that all the volumes have.

    A margin ends in a straight cut through the picture. Empty space around a specimen does not.
    """
    window = []
    for axis in range(3):
        facing = [np.moveaxis(volume, axis, 0) for volume in volumes]
        start, end = (_margin([volume[::way] for volume in facing]) for way in (1, -1))
        window.append(slice(start, len(facing[0]) - end))
    return tuple(window)


def _margin(volumes: list[np.ndarray]) -> int:
    for depth, planes in enumerate(zip(*volumes, strict=True)):
        data = [plane[plane != volume[0, 0, 0]] for plane, volume in zip(planes, volumes, strict=True)]
        if len(values := max(data, key=len)):
            is_cut = depth and 3 * len(values) > planes[0].size and len(np.unique(values)) > _LEAST_LEVELS
            return depth if is_cut else 0
    return 0
