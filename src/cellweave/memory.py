"""How much memory a run may use."""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from cellweave.errors import InputError

Memory = str | int | None
"""Bytes, or a size such as "4GB"."""

BASE = 500_000_000
"""What a process needs apart from its arrays: the libraries, the compiled kernels and the model."""
_SAFE_SHARE = 0.6


def parse_memory(memory: Memory) -> int:
    """Return a budget in bytes; by default, a safe share of what the machine or the container has."""
    if memory is None:
        return int(_SAFE_SHARE * min([psutil.virtual_memory().total, *_container_limits()]))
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


def _container_limits() -> list[int]:
    """The limits of this process's control group and of those above it, which Docker and Slurm set."""
    limits, root = [], Path("/sys/fs/cgroup")
    with suppress(OSError):
        for line in os.fsdecode(Path("/proc/self/cgroup").read_bytes()).splitlines():
            group = PurePosixPath(line.split(":", 2)[2].lstrip("/"))
            for folder in (group, *group.parents):
                for path in (
                    root / folder / "memory.max",
                    root / "memory" / folder / "memory.limit_in_bytes",
                ):
                    with suppress(OSError, ValueError):
                        limits.append(int(path.read_text()))
    return limits
