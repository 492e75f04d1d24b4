"""What the readers of formats that store one frame at a time have in common."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from cellweave.stack import Region

Position = dict[str, int]


def split_scenes(name: str, sizes: Mapping[str, int]) -> list[tuple[str, Position]]:
    """Return a scene, with its name, for each position along the axes that a stack has no place for."""
    extra = {axis: range(length) for axis, length in sizes.items() if axis not in set("TCZYXS")}
    positions = [dict(zip(extra, index, strict=True)) for index in itertools.product(*extra.values())]
    return [(" ".join([name, *(f"{axis}{i}" for axis, i in at.items())]).strip(), at) for at in positions]


def image_axes(sizes: Mapping[str, int], fixed: Position) -> tuple[str, tuple[int, ...]]:
    """Return the axes and the shape of one scene."""
    kept = {axis: length for axis, length in sizes.items() if axis not in fixed}
    return "".join(kept), tuple(kept.values())


def gather(
    read_frame: Callable[[Position, Region], np.ndarray], outer: str, key: Region, dtype: np.dtype
) -> np.ndarray:
    """Fill the block that `key` asks for, one position along the leading axes `outer` at a time.

    `read_frame` takes that position and the rest of the key.
    """
    block = np.empty([part.stop - part.start for part in key], dtype)
    for index in np.ndindex(block.shape[: len(outer)]):
        position = {axis: part.start + i for axis, part, i in zip(outer, key, index, strict=False)}
        block[index] = read_frame(position, key[len(outer) :])
    return block
