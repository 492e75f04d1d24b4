"""Doing one job for each of many images, on all cores."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from loky import ProcessPoolExecutor

from cellweave.errors import InputError
from cellweave.threads import limit_threads

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
_IDLE_SECONDS = 10  # so that workers do not outlive a program that was killed


@dataclass(frozen=True)
class Failure:
    """Why the job failed for one item."""

    message: str


def run_each(
    work: Callable[[Item], Outcome], items: Sequence[Item], workers: int
) -> Iterator[tuple[Item, Outcome | Failure]]:
    """Yield each item with `work(item)` as it finishes, holding no more outcomes than there are workers.

    Each worker is a process with one thread; a single worker is this process. An item that raises, or that
    takes its process down, fails alone.
    """
    if workers == 1:
        yield from ((item, _attempt(work, item)) for item in items)
        return
    waiting = list(reversed(items))
    # A pool per worker, because a pool fails all its items when one of its processes dies.
    pools = [_start_worker() for _ in items[:workers]]
    running: dict[Any, tuple[int, Item]] = {}

    def hand_out(slot: int) -> None:
        if waiting:
            item = waiting.pop()
            running[pools[slot].submit(_attempt, work, item)] = slot, item

    try:
        for slot in range(len(pools)):
            hand_out(slot)
        while running:
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            slot, item = running.pop(future)
            try:
                outcome = future.result()
            except BrokenExecutor:
                outcome = Failure("Its process died, perhaps for lack of memory. Try fewer --workers.")
                pools[slot] = _start_worker()
            hand_out(slot)
            yield item, outcome
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _start_worker() -> ProcessPoolExecutor:
    ignore_ctrl_c = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=_ONE_THREAD, **ignore_ctrl_c)


def _attempt(work: Callable[[Item], Outcome], item: Item) -> Outcome | Failure:
    try:
        with limit_threads(1):
            return work(item)
    except InputError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")
