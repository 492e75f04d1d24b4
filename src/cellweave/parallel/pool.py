"""Where tasks run: in this process, in Dask workers that we start, or on a Dask cluster that exists."""

import logging
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any, Self

from threadpoolctl import threadpool_limits

from cellweave.errors import InputError
from cellweave.progress import Advance, say
from cellweave.threads import limit_threads
from cellweave.words import counted

Scheduler = Any
"""The address of a Dask scheduler, a `dask.distributed.Client`, or None."""

_LOCAL = {
    # Unlike "spawn", loky does not run the user's script again in each worker.
    "distributed.worker.multiprocessing-method": "loky",
    "distributed.scheduler.allowed-failures": 1,
    "distributed.scheduler.worker-ttl": None,  # a laptop may sleep
}
_PATIENCE = 120  # seconds without any worker
_WORKER_SHARE = 0.75  # Dask pauses a worker at 80% of its limit

_in_worker: ContextVar[bool] = ContextVar("in_worker", default=False)


@dataclass(frozen=True)
class Failure:
    """Why the job failed for one item."""

    message: str


class Pool:
    """Runs tasks in `workers` processes with `threads` threads each, or on `scheduler` with one thread each.

    A single worker is this process. Others start when they are first needed, and end with the `with` block.
    """

    def __init__(self, workers: int = 1, threads: int | None = None, scheduler: Scheduler = None) -> None:
        self.remote = scheduler is not None
        self.workers, self.threads = workers, 1 if self.remote else threads
        self._exits = ExitStack()
        self._client: Any = self._connect(scheduler) if self.remote else None
        if _in_worker.get():  # a worker cannot start workers
            self.close_local()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._exits.close()

    def close_local(self) -> None:
        """Stop our own workers, and run later tasks in this process. Does nothing on a cluster."""
        if not self.remote:
            self.close()
            self.workers, self.threads = 1, self.threads and self.threads * self.workers

    def task_memory(self) -> int | None:
        """Return the bytes that each task may use on the cluster, if its workers have limits."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values() if self.remote else ()
        limits = [worker["memory_limit"] / worker["nthreads"] for worker in workers if worker["memory_limit"]]
        return int(_WORKER_SHARE * min(limits)) if limits else None

    def each[Item, Outcome](
        self, work: Callable[[Item], Outcome], items: Sequence[Item]
    ) -> Iterator[tuple[int, Outcome | Failure]]:
        """Yield each item's position with `work(item)` as it ends, or a Failure if it kills its workers."""
        if not self.remote and min(self.workers, len(items)) <= 1:
            yield from ((at, _call(work, item, self.threads)) for at, item in enumerate(items))
            return
        from distributed import KilledWorker

        client = self._client = self._client or self._start()
        running: dict[Any, int] = {}
        waiting, ended = enumerate(items), SimpleQueue[Any]()

        def hand_out() -> None:
            # Outcomes take memory, so submit few tasks at once, but enough for an adaptive cluster to grow.
            room = 2 * sum(client.nthreads().values()) + 2 if self.remote else self.workers
            for at, item in islice(waiting, max(room - len(running), 0)):
                future = client.submit(_call_in_worker, work, item, self.threads, pure=False)
                running[future] = at
                future.add_done_callback(ended.put)

        try:
            hand_out()
            while running:
                future = self._next(ended)
                if future.cancelled():
                    raise InputError("The Dask scheduler is gone. Start it, and run the same command again.")
                try:
                    outcome = future.result()
                except KilledWorker:
                    outcome = Failure("Its process died, perhaps for lack of memory. Try fewer --workers.")
                at = running.pop(future)
                future.release()
                hand_out()
                yield at, outcome
        finally:
            for future in running:
                future.release()

    def map[Item, Outcome](
        self, work: Callable[[Item], Outcome], items: Sequence[Item], advance: Advance = lambda done: None
    ) -> list[Outcome]:
        """Return `work(item)` for each item, in order. If one fails, all do."""
        outcomes: list[Any] = [None] * len(items)
        for done, (at, outcome) in enumerate(self.each(work, items), 1):
            if isinstance(outcome, Failure):
                raise InputError("A block killed its workers, perhaps for lack of memory. Lower --memory.")
            outcomes[at] = outcome
            advance(done / len(items))
        return outcomes

    def _next(self, ended: SimpleQueue[Any]) -> Any:
        """Wait for a task to end. Give up if our own workers are gone; a cluster may yet get new ones."""
        idle = 0
        while idle < _PATIENCE:
            with suppress(Empty):
                return ended.get(timeout=1)
            idle = 0 if self.remote or self._client.nthreads() else idle + 1
        raise InputError("The workers died and did not restart. Run this again, with fewer --workers.")

    def _connect(self, scheduler: Scheduler) -> Any:
        from distributed import Client

        client = scheduler
        if not isinstance(scheduler, Client):
            try:
                client = self._exits.enter_context(Client(scheduler, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give "
                    "--scheduler the address that it prints, such as tcp://10.0.0.1:8786."
                ) from error
        count = len(client.nthreads())
        say(f"The cluster has {counted(count, 'workers')}{'' if count else ' yet; tasks will wait'}.")
        return client

    def _start(self) -> Any:
        import dask
        from distributed import Client, LocalCluster
        from loky.backend.process import LokyProcess

        LokyProcess.kill = LokyProcess.terminate  # Dask calls it on a stuck worker, and loky lacks it
        self._exits.enter_context(dask.config.set(_LOCAL))
        cluster = LocalCluster(
            n_workers=self.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # throwaway TLS keys, so that other users of this machine cannot send it code
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            preload=[__name__],
            local_directory=self._exits.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)),
            memory_limit=0,  # tasks are sized to fit; Dask could only pause or kill them
            silence_logs=logging.CRITICAL,
        )
        self._exits.enter_context(cluster)
        return self._exits.enter_context(Client(cluster, set_as_default=False))


def run_each[Item, Outcome](
    work: Callable[[Item], Outcome], items: Sequence[Item], pool: Pool
) -> Iterator[tuple[Item, Outcome | Failure]]:
    """Yield each item with `work(item)` as it ends. One that raises, or kills its process, fails alone."""
    for at, outcome in pool.each(partial(_attempt, work), items):
        yield items[at], outcome


def _attempt[Item, Outcome](work: Callable[[Item], Outcome], item: Item) -> Outcome | Failure:
    try:
        return work(item)
    except InputError as error:
        return Failure(error.message)
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")


def dask_setup(worker: object) -> None:
    """Dask calls this as a worker starts. Leave Ctrl-C to the program that started it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def dask_teardown(worker: Any) -> None:
    """Dask calls this as a worker closes. Don't wait for its task, whose outcome is no longer wanted."""
    if worker.state.executing:
        os._exit(0)


def _call[Item, Outcome](work: Callable[[Item], Outcome], item: Item, threads: int | None) -> Outcome:
    with limit_threads(threads), threadpool_limits(1):
        return work(item)


def _call_in_worker[Item, Outcome](
    work: Callable[[Item], Outcome], item: Item, threads: int | None
) -> Outcome:
    token = _in_worker.set(True)
    try:
        return _call(work, item, threads)
    finally:
        _in_worker.reset(token)
