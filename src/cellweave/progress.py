"""Notes and progress bars on stderr: shown by the command line, silent in Python unless asked for."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Advance = Callable[[float], None]
"""Takes the share of a step that is done, from 0 to 1."""

_LOG_EVERY = 15  # seconds

_console: ContextVar[Console | None] = ContextVar("console", default=None)
_watcher: ContextVar[Callable[[str, float], None]] = ContextVar("watcher", default=lambda title, done: None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Print notes and progress bars on stderr inside this block."""
    token = _console.set(Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True))
    try:
        yield
    finally:
        _console.reset(token)


@contextmanager
def hide_progress() -> Iterator[None]:
    """Print nothing inside this block."""
    token = _console.set(None)
    try:
        yield
    finally:
        _console.reset(token)


@contextmanager
def watch_progress(watcher: Callable[[str, float], None]) -> Iterator[None]:
    """Call `watcher(step, share done)` inside this block, from any thread. What it raises stops the work.

    Examples
    --------
    >>> with cellweave.watch_progress(lambda step, done: done or print(step)):
    ...     result = cellweave.measure("labels.tif")
    Measuring...
    """
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def portion(advance: Advance, number: int, count: int) -> Advance:
    """Return the callback for one of `count` equal parts of a step, numbered from 0."""
    return lambda done: advance((number + done) / count)


def say(message: str) -> None:
    """Tell the user something, if progress is being shown."""
    if console := _console.get():
        console.print(message)


@contextmanager
def step(title: str, seconds: dict[str, float] | None = None, key: str = "") -> Iterator[Advance]:
    """Show a bar for one step, and add the time it took to `seconds[key or title]`.

    Yields the callback that moves the bar. Until that is called, the bar pulses.
    """
    from cellweave.compiling import announce_compiling  # numba is slow to import, and `info` needs none

    console, watcher = _console.get(), _watcher.get()
    watcher(title, 0)
    columns = TextColumn("{task.description:<28}", markup=False), BarColumn(), TaskProgressColumn()
    start = logged = time.perf_counter()

    def advance(done: float) -> None:
        nonlocal logged
        watcher(title, done)
        bar.update(task, total=1, completed=done)
        # In a log file a bar shows only once it is full.
        if console and not console.is_terminal and time.perf_counter() > logged + _LOG_EVERY:
            logged = time.perf_counter()
            console.print(f"{title}: {done:.0%} after {logged - start:,.0f} s")

    with (
        announce_compiling(console.print) if console else nullcontext(),
        Progress(
            *columns,
            TimeElapsedColumn(),
            console=console,
            disable=console is None,
            redirect_stdout=False,
            refresh_per_second=4,
        ) as bar,
    ):
        task = bar.add_task(title, total=None)
        yield advance
        bar.update(task, total=1, completed=1)
    if seconds is not None:
        seconds[key or title] = seconds.get(key or title, 0.0) + time.perf_counter() - start
