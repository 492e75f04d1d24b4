"""Learning from a review in the background, while the review goes on."""

import threading
import traceback
from contextlib import suppress
from typing import Any

from cellweave.api.train import learn_from_review
from cellweave.errors import InputError
from cellweave.progress import watch_progress
from cellweave.review_app.session.result import Reviewed


class _Stopped(BaseException):
    """As Ctrl-C does, it passes the handlers that turn errors into messages."""


class Learner:
    """Runs one learning at a time. `progress` says how far that is, or how the last one ended."""

    def __init__(self, result: Reviewed) -> None:
        self.result, self._stopping, self._lock = result, threading.Event(), threading.Lock()
        self.progress: dict[str, Any] = {"running": False}
        self._thread = threading.Thread()

    def start(self) -> None:
        with self._lock:
            if not self.progress["running"]:
                self._stopping.clear()
                self._watch("Starting", 0)
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    def stop(self) -> None:
        """Stop at the next report of progress, and wait for that."""
        self._stopping.set()
        with suppress(RuntimeError):  # it was never started
            self._thread.join()

    def _watch(self, step: str, done: float) -> None:
        if self._stopping.is_set():
            raise _Stopped
        self.progress = {"running": True, "step": step, "done": done}

    def _run(self) -> None:
        try:
            with watch_progress(self._watch):
                figures = learn_from_review(self.result.folder, self.result.moved_image)
            ending = {"outcome": figures["sentence"], "improved": figures["improved"]}
        except _Stopped:
            ending = {"outcome": "Learning was stopped. Nothing has changed."}
        except InputError as error:
            ending = {"error": error.message}
        except Exception:
            traceback.print_exc()
            ending = {"error": "Learning failed, and nothing has changed. The terminal says why."}
        self.progress = {"running": False, **ending}
