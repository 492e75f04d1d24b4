"""How much memory a run may use, and how much each kind of work needs."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

import psutil

from cellweave.cgroups import memory_limits
from cellweave.errors import InputError
from cellweave.models.builtin.layout import kinds_shown
from cellweave.stack import Stack

Memory = str | int | None
"""Bytes, or a size such as "4GB"."""

BASE = 500_000_000
"""What a process needs apart from its arrays: the libraries, the compiled kernels and the model."""
MOST_THREADS = 8
"""The threads that the estimates allow for. Each holds a plane of the network's layers."""
LEAST_FOR_TILES = 250_000_000
"""The bytes for measuring and saving labels a tile at a time."""
_SAFE_SHARE, _SAFETY = 0.6, 1.1
_PLANE_BYTES = 130  # that the network's layers take for each pixel of the plane that it is run on
_COMPOSE_BYTES = 28  # per voxel

Need = Callable[[Sequence[int]], float]
"""The bytes that some work takes for a ZYX volume of a shape."""


def parse_memory(memory: Memory) -> int:
    """Return a budget in bytes; by default, a safe share of what the machine or the container has."""
    if memory is None:
        return int(_SAFE_SHARE * min([psutil.virtual_memory().total, *memory_limits()]))
    from dask.utils import parse_bytes

    try:
        size = parse_bytes(str(memory).strip())
    except ValueError:
        size = 0
    if size <= BASE:
        raise InputError(
            f"--memory is {memory}. Give a size above {gigabytes(BASE)} with its unit, as in 4GB."
        )
    return size


def gigabytes(size: float) -> str:
    """Spell a size as --memory takes it, rounded up."""
    return f"{-(-size // 1e8) / 10:g}GB"


def segment_need(stack: Stack, roles: int, pixels: Mapping[str, float], shape: Sequence[int]) -> float:
    """Return the bytes for segmenting a stack, or a block of it, with `roles` channels.

    `pixels` holds, for each kind of object, the pixel size at which the network runs.
    """
    voxels = math.prod(shape)
    stages = [voxels * (10.0 + 4 * len(pixels))]  # pairing and scoring
    for pixel, kinds in Counter(pixels.values()).items():
        z, y, x = (
            1 if side == 1 else side * size / pixel for side, size in zip(shape, stack.spacing, strict=True)
        )
        maps, layers = z * y * x * 8 * kinds, y * x * _PLANE_BYTES * min(z, MOST_THREADS)
        # Cutting the maps into objects, and bringing those to the image's grid.
        stages += [maps + layers + z * y * x * 12, maps + z * y * x * 5 + voxels * 4 * len(pixels)]
    return _SAFETY * (voxels * (4 + 4 * roles) + max(stages))


def labels_need(stack: Stack) -> float:
    """Return the bytes for reading and measuring a stack's labels or stains whole."""
    return math.prod(stack.shape) * 20 + held_need(stack)


def most_need(stack: Stack, roles: Collection[str]) -> float:
    """Return the bytes that suffice to segment a stack whole, unless its objects are under 8 pixels wide."""
    pixels = dict.fromkeys(kinds_shown(roles), stack.spacing[2] / 1.5)
    return max(held_need(stack) + segment_need(stack, len(roles), pixels, stack.shape), LEAST_FOR_TILES)


def held_need(stack: Stack) -> float:
    """Return the bytes for the labels of the other time points, which are held until all are done."""
    return math.prod(stack.shape) * 12 * (stack.n_times - 1)


def compose_need(shape: Sequence[int], kinds: int = 1, roles: int = 0) -> float:
    """Return the bytes for composing some kinds of object, with some stains at hand."""
    return math.prod(shape) * (_COMPOSE_BYTES + 12 * (kinds - 1) + 4 * roles)
