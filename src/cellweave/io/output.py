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
        if _is_within(path, target) or _is_within(target, path):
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
    present = {entry.name for entry in target.iterdir() if not is_litter(entry.name)}
    if foreign := sorted(present - set(replaceable(target))):
        raise InputError(
            f"{out} is in use: it holds {foreign[0]}, which even --overwrite keeps. Choose another --out, "
            f"or first rename or delete {out}."
        )
    if present and not overwrite:
        raise InputError(f"{out} is in use. Choose another --out, or add --overwrite to replace it.")


def is_litter(name: str) -> bool:
    """Tell whether a file is one that macOS or Windows leaves in any folder."""
    return name in (".DS_Store", "Thumbs.db", "desktop.ini") or name.startswith("._")


def _is_within(path: Path, folder: Path) -> bool:
    """Names cannot tell, as file systems may ignore letter case and the form of accents."""
    present = filter(os.path.exists, (path, *path.parents))
    return os.path.exists(folder) and any(map(folder.samefile, present))  # noqa: PTH110 (it never raises)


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
            f"Could not write {out}: {error.strerror or error}. Make room, close any program that has "
            "its files open, or choose another --out."
        ) from error
    finally:
        if os.path.lexists(old) and not target.exists():  # stopped between the two renames
            old.rename(target)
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
