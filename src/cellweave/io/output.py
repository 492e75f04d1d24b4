"""Output folders that appear whole or not at all, and never at the cost of other files."""

import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cellweave.errors import InputError

Replaceable = Callable[[Path], Collection[str]]
"""Given a folder, names the entries that an earlier run wrote there."""


def check_folder(out: Path, replaceable: Replaceable, overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Raise an InputError unless `out` can be written without losing anything. Writes nothing."""
    target = out.resolve()
    for path in (Path(item).resolve() for item in inputs if isinstance(item, str | os.PathLike)):
        if path.is_relative_to(target) or target.is_relative_to(path):
            raise InputError(f"Writing {out} would change the input {path}. Choose another --out.")
    parent = next((folder for folder in target.parents if os.path.lexists(folder)), target)
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise InputError(f"{parent} is not a folder that you can write to. Choose another --out.")
    if not target.exists():
        return
    if not target.is_dir():
        raise InputError(f"{out} is a file. Give --out the name of a new folder.")
    if target == Path.cwd() or os.path.ismount(target):
        raise InputError(f"{out} cannot be replaced as a whole. Name a new folder, such as {out / 'result'}.")
    present = {entry.name for entry in target.iterdir()} - {".DS_Store", "Thumbs.db"}
    if foreign := sorted(present - set(replaceable(target))):
        raise InputError(
            f"{out} is in use: it holds {foreign[0]}, which even --overwrite keeps. Choose another --out."
        )
    if present and not overwrite:
        raise InputError(f"{out} is in use. Choose another --out, or add --overwrite to replace it.")


@contextmanager
def whole_folder(
    out: Path, replaceable: Replaceable, overwrite: bool, scratch: Path | None = None
) -> Iterator[Path]:
    """Yield a hidden folder to fill, which becomes `out` in one rename if the block succeeds.

    It lies beside `out`, or in a `scratch` folder on the same file system.
    """
    check_folder(out, replaceable, overwrite)
    target = out.resolve()
    partial = (scratch or target.parent) / f".{target.name}.{uuid.uuid4().hex[:8]}.partial"
    old = partial.with_suffix(".old")
    try:
        partial.mkdir(parents=True)
        yield partial
        check_folder(out, replaceable, overwrite)  # another run may have finished meanwhile
        if target.exists():
            target.rename(old)
        partial.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"Could not write {out}: {error.strerror or error}. Make room, or choose another --out."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def check_file(path: Path, read: Callable[[Path], object], kind: str, overwrite: bool) -> None:
    """Raise an InputError unless a file can be saved at `path`. Only one that `read` takes is replaced."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path.parent} is not a folder that you can write to. Choose another --out.")
    if not path.exists():
        return
    try:
        read(path.resolve())
    except InputError:
        raise InputError(f"{path} exists and is not a {kind}. Give --out the name of a new file.") from None
    if not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or add --overwrite to replace it.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write, which becomes `path` if the block succeeds."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Save a file whole or not at all."""
    with whole_file(path) as partial:
        partial.write_bytes(content)
