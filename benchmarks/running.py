"""Running a command for its time and memory."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_gb: float  # of all its processes together
    output: str


def python(*arguments, limit=float("inf")):
    """Run Python with these arguments. It is killed after `limit` seconds, and must otherwise succeed."""
    start, peak, spent = time.perf_counter(), 0, {}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = psutil.Popen([sys.executable, *map(str, arguments)], **pipes)
    while True:
        with suppress(subprocess.TimeoutExpired):
            output, errors = process.communicate(timeout=0.05)
            break
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            spent |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        if time.perf_counter() - start > limit:
            process.kill()
    seconds = time.perf_counter() - start
    assert process.returncode == 0 or seconds > limit, errors
    return Cost(seconds, sum(spent.values()), peak / 1e9, output)


def command(*arguments, **options):
    return python("-m", "cellweave", *arguments, **options)
