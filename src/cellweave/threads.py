"""Running kernels that release the GIL on several cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import threadpool_limits

from cellweave.cgroups import core_limits
from cellweave.errors import InputError

_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_ceiling: ContextVar[int | None] = ContextVar("most_threads", default=None)
_quotas = cache(core_limits)


def thread_count() -> int:
    """Return how many threads may work at once: the limit in force, or all the cores that we may use."""
    count = _limit.get() or min([os.process_cpu_count() or 1, *_quotas()])
    return min(count, _ceiling.get() or count)


@contextmanager
def cap_threads(most: int) -> Iterator[None]:
    """Use no more than `most` threads inside this block, whatever `limit_threads` asks for."""
    token = _ceiling.set(min(most, _ceiling.get() or most))
    try:
        yield
    finally:
        _ceiling.reset(token)


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use `count` threads inside this block. None keeps the number as it is."""
    if count is not None and count < 1:
        raise InputError(f"--workers is {count}. Give 1 or more, or leave it out to use every core.")
    token = _limit.set(count or _limit.get())
    try:
        # Our matrices are small, and BLAS's own threads would only spin beside ours.
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _limit.reset(token)


def in_threads[Item, Outcome](work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Return `work(item)` for each item, in order. Calls nested in parallel work use one thread."""
    items = list(items)
    if thread_count() == 1 or len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(thread_count(), initializer=_limit.set, initargs=(1,)) as pool:
        return list(pool.map(work, items))


def shares(length: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into one (start, stop) for each thread."""
    count = min(thread_count(), length)
    return [(length * part // count, length * (part + 1) // count) for part in range(count)]
