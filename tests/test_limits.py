"""Threads and memory, in containers and under --memory."""

import numpy as np
import pytest

from cellweave import open_image
from cellweave.cgroups import core_limits, memory_limits
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import BASE, MOST_THREADS
from cellweave.threads import limit_threads, thread_count

VERSION_2 = {
    "job/step/cpu.max": "max 100000",
    "job/cpu.max": "250000 100000",
    "job/step/memory.max": "max",
    "memory.max": "4000",
}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "300000",
    "cpu/cpu.cfs_period_us": "100000",
    "cpu/job/cpu.cfs_quota_us": "-1",
    "cpu/job/cpu.cfs_period_us": "100000",
    "memory/job/memory.limit_in_bytes": "4000",
}


@pytest.mark.parametrize(
    ("groups", "files"), [("0::/job/step", VERSION_2), ("4:memory:/job\n3:cpu,cpuacct:/job", VERSION_1)]
)
def test_the_limits_of_a_container(tmp_path, groups, files):
    assert core_limits(tmp_path) == memory_limits(tmp_path) == []
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (core_limits(tmp_path), memory_limits(tmp_path)) == ([3], [4000])


def test_a_quota_limits_the_threads_unless_more_are_asked_for(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr("cellweave.threads._quotas", lambda: [3])
    assert thread_count() == 3
    with limit_threads(5):
        assert thread_count() == 5


@pytest.mark.parametrize(("spare", "threads"), [(0, MOST_THREADS), (-1, MOST_THREADS), (5e8, 10), (1e11, 64)])
def test_more_threads_than_were_estimated_need_spare_memory(spare, threads):
    stack = open_image(np.broadcast_to(np.uint8(0), (64, 1024, 1024)), voxel_size=(1, 1, 1))
    before = thread_count()
    with Budget([stack], memory=int(BASE + 2e9 + spare), workers=64) as budget:
        assert budget.fits(2e9) == (spare >= 0)
        assert thread_count() == threads
    assert thread_count() == before
