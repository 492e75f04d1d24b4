"""Checks that every reader makes on a header, before any pixel is read."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from cellweave.errors import InputError, damaged
from cellweave.stack import numbered, pick

Scene = int | str | None

_LARGEST_IMAGE = 2**50  # bytes; a petabyte
BEST_COMPRESSION = 2**15  # what zstd reaches on constant data


def check_size(path: object, shape: Sequence[int], itemsize: int, room: float = math.inf) -> None:
    """Refuse a shape that is empty, or that needs more than the `room` bytes that the file could hold."""
    size = math.prod(map(int, shape)) * itemsize
    text = " × ".join(map(str, shape))
    if min(shape, default=0) < 1:
        raise InputError(f"{path} has no pixels: its shape is {text or 'empty'}. Choose another image.")
    if size > min(room, _LARGEST_IMAGE):
        raise damaged(path, f"its header claims {text} pixels, more than it can hold")


class SeveralScenes(InputError):
    """No scene was picked of a file that holds several."""

    names: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()


def choose_scene(
    path: Path, names: Sequence[str], scene: Scene, files: Iterable[Path] = ()
) -> tuple[int, tuple[str, ...]]:
    """Return the number of the image to read, and the names of all if there is a choice.

    `files` are those of all the scenes, as absolute paths, unless `path` holds them all.
    """
    if not names:
        raise InputError(f"{path} holds no image. Choose another file.")
    if scene is None and len(names) > 1:
        error = SeveralScenes(f"{path} holds {len(names)} images. Pick one with --scene: {numbered(names)}.")
        error.names, error.files = tuple(names), tuple(sorted(set(files))) or (path.resolve(),)
        raise error
    number = 0 if scene is None else pick(scene, names, "scene", path)
    return number, tuple(names) if len(names) > 1 else ()
