"""Telling the user why a first run is slow."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core import event


class _FirstCompilation(event.Listener):
    """numba has no such event for a kernel that it loads from its cache."""

    has_happened = False

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say

    def on_start(self, started: event.Event) -> None:
        if not _FirstCompilation.has_happened:
            _FirstCompilation.has_happened = True
            self.say("Compiling for this computer, which can take half a minute. Later runs start at once.")

    def on_end(self, ended: event.Event) -> None:
        pass


def announce_compiling(say: Callable[[str], None]) -> AbstractContextManager[None]:
    """Call `say` once in this process, if a kernel has to be compiled inside this block."""
    return event.install_listener("numba:compile", _FirstCompilation(say))
