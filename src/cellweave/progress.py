"""Notes and progress bars on stderr: shown by the command line, silent in Python unless asked for."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Advance = Callable[[float], None]
"""Takes the share of a step that is done, from 0 to 1."""

_console: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Print notes and progress bars on stderr inside this block."""
    token = _console.set(Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True))
    try:
        yield
    finally:
        _console.reset(token)


def say(message: str) -> None:
    """Tell the user something, if progress is being shown."""
    if console := _console.get():
        console.print(message)


@contextmanager
def step(title: str, seconds: dict[str, float] | None = None) -> Iterator[Advance]:
    """Show a bar for one step, and add the time it took to `seconds[title]`.

    Yields the callback that moves the bar. Until that is called, the bar pulses.
    """
    console = _console.get()
    columns = TextColumn("{task.description:<28}", markup=False), BarColumn(), TaskProgressColumn()
    start = time.perf_counter()
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        disable=console is None,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done: bar.update(task, total=1, completed=done)
        bar.update(task, total=1, completed=1)
    if seconds is not None:
        seconds[title] = seconds.get(title, 0.0) + time.perf_counter() - start
