"""Output folders that appear whole or not at all, and never at the cost of other files."""

import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from cellweave.errors import InputError
from cellweave.io.store.checksums import checksum
from cellweave.io.store.ownership import (
    PARTIAL,
    RECORD_FORMAT,
    is_expendable,
    is_unchanged,
    read_own_record,
    reason_to_keep,
)
from cellweave.io.store.records import sealed
from cellweave.progress import say

WRITTEN = ".written.json"
"""Lists the checksums of what we wrote, in folders that have no record such as run.json."""


def check_folder(out: Path, record: str | None, overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Raise an InputError unless `out` can be written without losing anything. Writes nothing.

    `record` names the file in which the same command lists what it wrote. With None, `out` must be empty.
    """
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
    if kept := reason_to_keep(target, record):
        raise InputError(
            f"{out} is in use: it holds {kept}, which even --overwrite keeps. Choose another --out, "
            f"or first rename or delete {out}."
        )
    if not overwrite and not all(map(is_expendable, target.iterdir())):
        raise InputError(f"{out} is in use. Choose another --out, or add --overwrite to replace it.")


def _is_within(path: Path, folder: Path) -> bool:
    """Compare the files themselves, not their names: file systems may ignore case and Unicode form."""
    present = filter(os.path.exists, (path, *path.parents))
    return os.path.exists(folder) and any(map(folder.samefile, present))  # noqa: PTH110 (it never raises)


@contextmanager
def whole_folder(out: Path, record: str, overwrite: bool, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a hidden folder to fill, which becomes `out` in one rename if the block succeeds.

    It lies beside `out`, or in a `scratch` folder on the same file system. The checksums of what the block
    wrote are added to its file `record`, which is created if need be.
    """
    target = out.resolve()
    remove_abandoned(target)
    check_folder(out, record, overwrite)
    work = scratch / "save" if scratch else _partial_name(target)
    new, old = work / "new", work / "old"
    try:
        _discard(work, target)
        new.mkdir(parents=True)
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # some cluster file systems have no locks
                held.enter_context(FileLock(work / "lock", blocking=False))
            yield new
            record_checksums(new, record)
            check_folder(out, record, overwrite)  # another run may have finished meanwhile
            if target.exists():
                target.rename(old)
            new.rename(target)
    except OSError as error:
        raise InputError(
            f"Could not write {out}: {error.strerror or error}. Make room, close any program that has "
            "its files open, or choose another --out."
        ) from error
    finally:
        _discard(work, target)


@contextmanager
def report_folder(out: Path) -> Iterator[Path]:
    """As `whole_folder`, for a folder with a fixed name that each run replaces without being asked."""
    if out.is_dir() and (out / "report.html").is_file() and not (out / WRITTEN).exists():
        set_aside(out)  # release 0.1.0 kept no checksums
    if out.is_dir() and (kept := reason_to_keep(out, WRITTEN)):
        raise InputError(f"{out} holds {kept}, which would be lost. Rename or delete {out}, and try again.")
    with whole_folder(out, WRITTEN, True) as folder:
        yield folder


def record_checksums(folder: Path, record: str) -> None:
    """Add the checksums of all that a folder holds to its record, which lets a later run replace it."""
    entries = [entry for entry in sorted(folder.iterdir()) if entry.name != record]
    checksums = {entry.name: checksum(entry) for entry in entries if not is_expendable(entry)}
    before = read_own_record(folder / record) or {"format": RECORD_FORMAT}
    write_record(folder / record, before | {"checksums": checksums})


def _partial_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def _partials(path: Path) -> list[Path]:
    pattern = re.compile(rf"\.{re.escape(path.name)}{PARTIAL}")
    return [entry for entry in path.parent.glob(".*.partial") if pattern.fullmatch(entry.name)]


def remove_abandoned(target: Path) -> None:
    """Clear up after runs that were killed while saving `target`. A run that is alive holds its lock."""
    for work in filter(Path.is_dir, _partials(target)):
        with suppress(OSError, NotImplementedError):
            with FileLock(work / "lock", blocking=False):
                pass
            _discard(work, target)


def _discard(work: Path, target: Path) -> None:
    if os.path.lexists(work / "old") and not target.exists():  # stopped between the two renames
        (work / "old").rename(target)
    shutil.rmtree(work, ignore_errors=True)


def is_own_file(path: Path) -> bool:
    """Tell whether a file is as `own_file` last wrote it."""
    record = read_own_record(path.with_name(WRITTEN))
    return path.is_file() and any(is_unchanged(path, record.get(key, {})) for key in ("checksums", "earlier"))


@contextmanager
def own_file(path: Path) -> Iterator[Path]:
    """As `whole_file`, for a file that each run writes anew in a folder that stays.

    An existing file is replaced only if it is as we wrote it. Otherwise it is kept under another name.
    """
    remove_partial_files(path)
    with whole_file(path) as partial:
        yield partial
        if os.path.lexists(path) and not is_own_file(path):
            set_aside(path)
        # Record the old and the new checksum before the rename. If the run is killed here, the next one
        # then recognises whichever file it finds.
        earlier = read_own_record(path.with_name(WRITTEN)).get("checksums", {})
        checksums = earlier | {path.name: checksum(partial)}
        write_record(
            path.with_name(WRITTEN), {"format": RECORD_FORMAT, "checksums": checksums, "earlier": earlier}
        )


def remove_own_files(paths: Iterable[Path]) -> None:
    """Delete files that `own_file` wrote. If any has changed since, delete none and raise an InputError."""
    present = [path for path in paths if os.path.lexists(path)]
    for path in present:
        if path.with_name(WRITTEN).exists() and not is_own_file(path):
            raise InputError(f"{path} was changed, and would be replaced. Rename it, and try again.")
    for path in present:
        if path.with_name(WRITTEN).exists():
            path.unlink()
        else:
            set_aside(path)  # release 0.1.0 kept no checksums


def set_aside(path: Path) -> None:
    """Rename a file or folder to NAME-kept1, or the next free number, and tell the user."""
    names = (path.with_name(f"{path.stem}-kept{number}{path.suffix}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    say(f"{path} may hold your changes, so it is kept as {kept.name}.")


def remove_partial_files(path: Path) -> None:
    """Clear up after runs that were killed while saving a file."""
    for partial in _partials(path):
        with suppress(OSError):
            partial.unlink()


def check_file(path: Path, read: Callable[[Path], object], kind: str, overwrite: bool) -> None:
    """Raise an InputError unless a file can be saved at `path`.

    Even with `overwrite`, an existing file must be of the same `kind`, which is one that `read` accepts.
    """
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"{path.parent} is not a folder that you can write to. Choose another --out.")
    remove_partial_files(path)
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
    partial = _partial_name(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Save a file whole or not at all."""
    with whole_file(path) as partial:
        partial.write_bytes(content)


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Save a JSON record with its checksum, whole or not at all."""
    write_file(path, json.dumps(sealed(record), indent=2, allow_nan=False).encode() + b"\n")
