"""Reading small parts of a large image again and again, without decoding it each time."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from cachetools import LRUCache

from cellweave.lazy import CHUNK
from cellweave.stack import Region, Stack

# A tile should hold little besides the pieces that a file is compressed in: chunks, or strips of a plane.
_PLANAR = (4, 1024, 1024)


@dataclass
class _Tile:
    lock: threading.Lock = field(default_factory=threading.Lock)
    voxels: np.ndarray | None = None


class TileCache:
    """Keeps the latest tiles of any stacks, up to `budget` bytes. Threads may share it."""

    def __init__(self, budget: int) -> None:
        self._tiles: LRUCache = LRUCache(budget, getsizeof=lambda entry: entry[1])
        self._lock = threading.Lock()

    def read(self, stack: Stack, channel: int, region: Region) -> np.ndarray:
        """Return a ZYX region of a stack. Its three slices may have steps."""
        wanted = [range(side)[part] for part, side in zip(region, stack.shape, strict=True)]
        sides = CHUNK if "Zarr" in stack.source.format else _PLANAR
        out = np.empty([len(along) for along in wanted], stack.dtype)
        for pieces in itertools.product(*map(_pieces, wanted, sides)):
            corner, within, place = zip(*pieces, strict=True)
            out[place] = self._tile(stack, channel, corner, sides)[within]
        return out

    def _tile(self, stack: Stack, channel: int, corner: Sequence[int], sides: Sequence[int]) -> np.ndarray:
        key = stack.source.path, stack.time, channel, corner
        size = np.minimum(sides, np.subtract(stack.shape, corner))
        with self._lock:
            tile, _ = self._tiles.setdefault(key, (_Tile(), int(size.prod()) * stack.dtype.itemsize))
        with tile.lock:
            if tile.voxels is None:
                tile.voxels = stack.read(channel, tuple(map(slice, corner, corner + size)))
            return tile.voxels


def _pieces(wanted: range, side: int) -> list[tuple[int, slice, slice]]:
    """For each tile along one axis: its start, the wanted voxels in it, and their place in the output."""
    pieces, done = [], 0
    while done < len(wanted):
        start = wanted[done] // side * side
        here = range(wanted[done], min(start + side, wanted.stop), wanted.step)
        pieces.append(
            (start, slice(here.start - start, here.stop - start, here.step), slice(done, done + len(here)))
        )
        done += len(here)
    return pieces
