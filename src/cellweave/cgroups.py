"""The limits that Docker, Kubernetes and Slurm set on Linux, through control groups."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def memory_limits(system: Path = Path("/")) -> list[int]:
    """Return the bytes that this process's group and each group above it may use, where that is limited."""
    limits = []
    for folder in _groups(system, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return limits


def core_limits(system: Path = Path("/")) -> list[int]:
    """Return the CPU quota of this process's group and of each group above it, rounded up to whole cores."""
    limits = []
    for folder in _groups(system, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no quota is "max" in version 2, and -1 in version 1
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                limits += [math.ceil(quota / period)] if quota > 0 else []
    return limits


def _groups(system: Path, controller: str) -> Iterator[Path]:
    """The folders that may hold a limit. Version 1 has a tree per controller, version 2 one for all."""
    root = system / "sys/fs/cgroup"
    with suppress(OSError):
        for line in os.fsdecode((system / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                tree = root / controller if controllers else root
                yield from (tree / folder for folder in (group, *group.parents))
