"""How much memory a run may use."""

import psutil

from cellweave.cgroups import memory_limits
from cellweave.errors import InputError

Memory = str | int | None
"""Bytes, or a size such as "4GB"."""

BASE = 500_000_000
"""What a process needs apart from its arrays: the libraries, the compiled kernels and the model."""
_SAFE_SHARE = 0.6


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
