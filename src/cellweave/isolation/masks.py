"""Binary volumes at one bit a voxel, so that one instruction works on 64 voxels."""

from dataclasses import dataclass

import numba
import numpy as np

ONE, TOP = np.uint64(1), np.uint64(63)

MOST_VOXELS = 2**31 - 1
"""Voxels are numbered in 32 bits, with each row rounded up to whole words."""

_CHUNK = 2**18  # voxels compared at a time, to stay in the cache


@dataclass(frozen=True, eq=False)
class Mask:
    """A set of voxels. `&`, `|`, `-` and `~` work as they do on sets."""

    words: np.ndarray
    """uint64 of shape (Z, Y, words): voxel x is bit x % 64 of word x // 64. Bits past the width are 0."""
    width: int

    @classmethod
    def above(cls, volume: np.ndarray, threshold: float = 0) -> Mask:
        """Return the voxels of a ZYX array that are strictly above `threshold`."""
        depth, height, width = volume.shape
        rows = volume.reshape(-1, width)
        packed = np.zeros((len(rows), -(-width // 64) * 8), np.uint8)
        step = _CHUNK // width + 1
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            packed[part, : -(-width // 8)] = np.packbits(rows[part] > threshold, axis=1, bitorder="little")
        return cls(packed.view(np.uint64).reshape(depth, height, -1), width)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.words.shape[0], self.words.shape[1], self.width

    def __and__(self, other: Mask) -> Mask:
        return Mask(self.words & other.words, self.width)

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.words | other.words, self.width)

    def __sub__(self, other: Mask) -> Mask:
        return Mask(self.words & ~other.words, self.width)

    def __invert__(self) -> Mask:
        return Mask(~self.words, self.width)._trimmed()

    def _trimmed(self) -> Mask:
        self.words[..., -1] &= np.uint64(2**64 - 1 >> -self.width % 64)
        return self

    def count(self) -> int:
        """Return the number of voxels."""
        return int(np.bitwise_count(self.words).sum())

    def box(self, margin: int = 0) -> tuple[slice, ...]:
        """Return the slices that enclose the voxels, with a margin where there is room; empty if none."""
        xy, xz, _ = self.projections()
        spans = (np.flatnonzero(line) for line in (xz.any(axis=1), xy.any(axis=1), xy.any(axis=0)))
        return tuple(
            slice(max(int(at[0]) - margin, 0), min(int(at[-1]) + 1 + margin, side))
            if at.size
            else slice(0, 0)
            for at, side in zip(spans, self.shape, strict=True)
        )

    def array(self, box: tuple[slice, ...] = (slice(None),) * 3) -> np.ndarray:
        """Return the mask, or its part within `box`, as a boolean array."""
        return _unpack(self.words[box[:2]], self.width)[..., box[2]]

    def projections(self) -> list[np.ndarray]:
        """Return the silhouettes along z, y and x, of shapes (Y, X), (Z, X) and (Z, Y)."""
        along = [_unpack(np.bitwise_or.reduce(self.words, axis), self.width) for axis in (0, 1)]
        return [*along, np.bitwise_or.reduce(self.words, 2) > 0]

    def on_faces(self, ends: bool = False) -> Mask:
        """Return the voxels on the four side faces and, with `ends`, in the first and last slice."""
        faces = np.zeros_like(self.words)
        faces[..., 0] = ONE
        faces[..., -1] |= np.uint64(1 << (self.width - 1) % 64)
        faces[:, [0, -1]] = ~np.uint64(0)
        if ends:
            faces[[0, -1]] = ~np.uint64(0)
        return Mask(faces & self.words, self.width)

    def dilated(self, cube: bool = True) -> Mask:
        """Grow by a 3 × 3 × 3 cube, or else by the six face neighbours."""
        words = _widen(self.words)
        for axis in (0, 1):
            source = np.moveaxis(words.copy() if cube else self.words, axis, 0)
            target = np.moveaxis(words, axis, 0)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
        return Mask(words, self.width)._trimmed()

    def eroded(self) -> Mask:
        """Shrink by a 3 × 3 × 3 cube. Positions beyond the volume erode nothing."""
        return ~(~self).dilated()


def _unpack(words: np.ndarray, width: int) -> np.ndarray:
    packed = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(packed, axis=-1, count=width, bitorder="little").view(bool)


@numba.njit(cache=True, nogil=True)
def _widen(words: np.ndarray) -> np.ndarray:
    rows = words.reshape(-1, words.shape[2])
    out = np.empty_like(rows)
    for row in range(len(rows)):
        before = np.uint64(0)
        for k in range(rows.shape[1]):
            word = rows[row, k]
            after = rows[row, k + 1] if k + 1 < rows.shape[1] else np.uint64(0)
            out[row, k] = word | word << ONE | word >> ONE | before >> TOP | after << TOP
            before = word
    return out.reshape(words.shape)
