"""What one run may use: its memory, its workers, and a folder for unfinished work."""

import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from cellweave.errors import InputError
from cellweave.io.store.provenance import describe_input
from cellweave.io.store.results import Folder
from cellweave.io.store.scratch import scratch_folder, stamp
from cellweave.options import Numbers, parse_whole
from cellweave.parallel.block_grid import Blocks
from cellweave.parallel.memory import (
    BASE,
    LEAST_FOR_TILES,
    MOST_THREADS,
    Memory,
    Need,
    gigabytes,
    parse_memory,
)
from cellweave.parallel.pool import Pool, Scheduler
from cellweave.stack import Stack
from cellweave.threads import cap_threads, limit_threads, thread_count

_THREAD_BYTES_PER_PIXEL, _LEAST_PER_THREAD = 600, 50_000_000  # for planes that are enlarged twofold
_MOST_PER_BLOCK = 4_000_000_000  # larger blocks save little overlap, and fewer of them run at once


class Budget:
    """The memory and the workers of one run. Use it in a `with` block around the whole run.

    The first of the `inputs` has the labels' shape. The size of blocks depends only on the memory, so the
    number of workers cannot change the labels. `whole_only` names an option in use that rules out blocks.
    """

    def __init__(
        self,
        inputs: Sequence[Stack],
        out: Folder | None = None,
        memory: Memory = None,
        workers: int | None = None,
        scheduler: Scheduler = None,
        block: Numbers = None,
        whole_only: str | None = None,
    ) -> None:
        self.inputs, self.out, self.whole_only = inputs, out, whole_only
        self.memory, self.block = parse_memory(memory), parse_whole(block, "--block", 8, 10**9, "64,512,512")
        self.workers = workers
        self.scratch: Path | None = None
        self.seconds: dict[str, float] = {}
        """The time that each step has taken so far."""
        self.settings: object = None
        """What the labels depend on besides the inputs. Unfinished work is reused only if it is the same."""
        self._records: list[object] = []
        self._exits, self._is_running = ExitStack(), False
        with limit_threads(workers):
            threads = thread_count()
        # An array in memory would be copied to other processes with every task.
        shared = all(stack.source.path for stack in inputs)
        processes = max(min((self.memory - BASE) // _MOST_PER_BLOCK, threads), 1) if shared else 1
        self.pool = Pool(processes, min(threads // processes, MOST_THREADS), scheduler)
        if self.pool.remote and memory is None:
            self.memory = self.pool.task_memory() or _MOST_PER_BLOCK

    def __enter__(self) -> Self:
        self._is_running = True
        self._exits.enter_context(limit_threads(self.workers))
        return self

    def __exit__(self, *error: Any) -> None:
        self._is_running = False
        self.pool.close()
        self._exits.__exit__(*error)

    def fits(self, need: float) -> bool:
        """Tell whether work that takes `need` bytes is done in one piece, in this process.

        For the rest of the run, threads beyond MOST_THREADS are used only as far as memory is left for them.
        """
        is_whole = not self.pool.remote and not self.block and BASE + need <= self.memory
        if self._is_running:
            spare = self.memory - BASE - need if is_whole else 0
            self._exits.enter_context(cap_threads(MOST_THREADS + int(spare // self._thread_need(need))))
        if is_whole:
            return True
        if self.whole_only:
            raise InputError(
                f"{self.whole_only} needs the whole image in memory, which takes at least "
                f"{gigabytes(BASE + need)}. Leave it out, or allow that with --memory, without --block and "
                "--scheduler."
            )
        if self.memory < BASE + LEAST_FOR_TILES:
            raise self._too_little(BASE + LEAST_FOR_TILES)
        return False

    def blocks(
        self, shape: Sequence[int], halo: Sequence[int], need: Need, sides: Sequence[int] = ()
    ) -> Blocks:
        """Return the blocks with the least overlap that fit in memory, or those with the given `sides`."""
        if sides:
            blocks = Blocks(tuple(shape), tuple(map(min, sides, shape)), tuple(halo))
            if BASE + need(blocks.largest) > self.memory:
                raise InputError(
                    f"With its overlap, a --block needs {gigabytes(BASE + need(blocks.largest))}. "
                    "Give a smaller one, or allow that with --memory."
                )
            return blocks
        # Blocks get all the memory only if even the smallest need it, as with very wide cells.
        for room in (min(self.memory, _MOST_PER_BLOCK), self.memory):
            if found := Blocks.cheapest(shape, halo, need, room - BASE):
                if room > _MOST_PER_BLOCK:
                    self.pool.close_local()
                return found
        raise self._too_little(
            BASE + need([min(side, 4 * reach) for side, reach in zip(shape, halo, strict=True)])
        )

    def keep_local(self, model: object, name: str) -> None:
        """Keep a model, which may hold a GPU, in this process. For a cluster, check that it can be sent."""
        self.pool.close_local()
        if self.pool.remote:
            import cloudpickle

            try:
                cloudpickle.dumps(model)
            except Exception as error:
                raise InputError(
                    f"{name} cannot be sent to workers ({error}). Leave --scheduler out."
                ) from error

    def open_scratch(self) -> Path:
        """Return the folder for this run's blocks, with whatever an earlier run with the same input left."""
        if self.out is None:
            raise InputError(
                "This image is done in blocks, whose labels go to disk. Name a folder with --out."
            )
        if self.scratch is None:
            self._records = self._describe_inputs()
            # An array has no fingerprint, so its unfinished work is never reused.
            unique = "" if all(stack.source.path for stack in self.inputs) else uuid.uuid4().hex
            name = stamp(self._records, self.settings, unique)
            self.scratch = self._exits.enter_context(scratch_folder(Path(self.out), name))
        return self.scratch

    def check_inputs(self) -> None:
        """Raise an InputError if an input has changed since the work in blocks began."""
        if self._records and self._describe_inputs() != self._records:
            raise InputError("The input changed during the run. Run the same command again.")

    def _thread_need(self, need: float) -> float:
        """Return the bytes for one more thread: those for the largest plane, up to a share of `need`."""
        pixels = 0.0
        for stack in self.inputs:
            z, _, x = stack.voxel_size
            sides = sorted([stack.shape[0] * (z / x if z and x else 1), *stack.shape[1:]])
            pixels = max(pixels, sides[1] * sides[2])
        return max(min(need / MOST_THREADS, pixels * _THREAD_BYTES_PER_PIXEL), _LEAST_PER_THREAD)

    def _describe_inputs(self) -> list[object]:
        return [(describe_input(stack), stack.voxel_size) for stack in self.inputs]

    def _too_little(self, need: float) -> InputError:
        return InputError(
            f"{gigabytes(self.memory)} is too little for even the smallest blocks of this image. "
            f"Give --memory {gigabytes(need)} or more."
        )
