"""Measuring within a box of a stack."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cellweave.stack import Region, Stack, VoxelSize


def crop(stack: Stack, box: Region) -> Stack:
    """Return the part of a stack within slices along z, y and x."""
    source, parts = stack.source, dict(zip("ZYX", box, strict=True))
    whole = [parts.get(axis, slice(0, side)) for axis, side in zip(stack.axes, source.shape, strict=True)]

    def read(key: Sequence[slice]) -> np.ndarray:
        return source.read(
            tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(whole, key, strict=True))
        )

    shape = tuple(part.stop - part.start for part in whole)
    return replace(stack, source=replace(source, shape=shape, read=read, path=None))


def uncrop(table: pd.DataFrame, box: Region, voxel_size: VoxelSize) -> pd.DataFrame:
    """Move the positions in a table of measurements from the box to the whole stack."""
    moved: dict[str, pd.Series] = {}
    for axis, part, size in zip("zyx", box, voxel_size, strict=True):
        moved |= {name: table[name] + part.start for name in (axis, f"{axis}_start", f"{axis}_stop")}
        moved[f"{axis}_um"] = table[f"{axis}_um"] + part.start * (size or 0)
    return table.assign(**moved)
