"""Running a model with another Python, whose environment need not hold cellweave."""

import os
import pickle
import shutil
import subprocess
import sys
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from cellweave.errors import InputError
from cellweave.models.adapters.catalogue import load_adapter
from cellweave.models.adapters.protocol import PlaneModel

# A stand-in for our package lets the other Python import this folder, and none of our dependencies.
_START = """
import sys, types
if sys.version_info < (3, 10):
    sys.exit("Models need Python 3.10 or newer.")
sys.modules["cellweave"] = package = types.ModuleType("cellweave")
package.__path__ = [sys.argv[1]]
sys.path.remove("") if "" in sys.path else None
from cellweave.models.adapters.remote import serve
serve()
"""


def load_remote(
    python: str, model: str, device: str, options: Mapping[str, Any], say: Callable[[str], None]
) -> PlaneModel:
    """Load a model with the interpreter or environment `python`, which runs as long as the model lives."""
    command = [_interpreter(python), "-c", _START, str(Path(__file__).parents[2])]
    process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=2**16)

    def ask(question: Any) -> Any:
        try:
            _send(process.stdin, question)
            while (reply := pickle.load(process.stdout))[0] == "say":
                say(reply[1])
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise InputError(
                f"The model stopped in {python}, whose own message is above. "
                "Check that it is a Python 3.10 or newer in which the model's library runs."
            ) from error
        if reply[0] == "error":
            raise InputError(f"In {python}: {reply[1]}")
        return reply[1]

    stop = weakref.finalize(ask, _stop, process)
    try:
        fields = ask((model, device, dict(options)))
    except BaseException:
        stop()
        raise
    return PlaneModel(ask, **fields | {"record": {**fields["record"], "python": command[0]}})


def serve() -> None:
    """Load the model that is named on stdin, and answer each batch of planes on stdout."""
    questions, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the library prints stays out of the answers
    try:
        name, device, options = pickle.load(questions)
        model = load_adapter(name, device, options, lambda text: _send(answers, ("say", text)))
        _send(answers, ("done", {key: value for key, value in vars(model).items() if key != "run"}))
        while True:
            masks = model.run(pickle.load(questions))
            _send(answers, ("done", {kind: list(map(np.asarray, masks[kind])) for kind in masks}))
    except InputError as error:
        _send(answers, ("error", error.message))
    except (EOFError, KeyboardInterrupt):
        pass


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Spell arrays out, since NumPy 1 cannot read the pickles of NumPy 2."""
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        return NotImplemented


def _send(stream: IO[bytes], message: Any) -> None:
    _Pickler(stream, 5).dump(message)
    stream.flush()


def _interpreter(python: str) -> str:
    path = Path(python).expanduser()
    places = [path / "bin" / "python", path / "Scripts" / "python.exe", path / "python.exe", path]
    if found := next(filter(None, map(shutil.which, map(str, places))), None):
        return found
    raise InputError(f"There is no Python at {python}. Give --model-python an environment or its python.")


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()
