"""Hashes that tell whether files have changed."""

import hashlib
import math
import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

HASH_CONTENT_UP_TO = 2**30  # bytes
_SAMPLED_BYTES = 2**24


def is_litter(name: str) -> bool:
    """Tell whether a file is a file manager's metadata, or an office program's lock."""
    return name in (".DS_Store", "Thumbs.db", "desktop.ini") or name.startswith(("._", ".~lock.", "~$"))


def checksum(path: Path) -> str:
    """Hash the whole content of a file or folder, however large."""
    return fingerprint(path, math.inf)


def fingerprint(path: Path, most: float = HASH_CONTENT_UP_TO) -> str:
    """Hash the content of a file or folder; above `most` bytes, the names, sizes and dates of its files."""
    return _hash(path, files_within([path]), most)


def joint_fingerprint(paths: Sequence[Path]) -> str:
    """Return one `fingerprint` for several files or folders. Moving them all together does not change it."""
    if len(paths) == 1:
        return fingerprint(paths[0])
    files = files_within(sorted(paths, key=Path.as_posix))
    return _hash(Path(os.path.commonpath(paths)), files, HASH_CONTENT_UP_TO)


def _hash(path: Path, files: list[Path], most: float) -> str:
    by_content = sum(file.stat().st_size for file in files) <= most
    digest = hashlib.sha256()
    for file in files:
        status = file.stat()
        digest.update(os.fsencode(f"{file.relative_to(path).as_posix()} {status.st_size} "))
        if by_content:
            # Every scene of a file needs the same hash, so that of a large input is cached. Small files are
            # always read, as one can be rewritten so quickly that its dates stay the same.
            is_large_input = most < math.inf and status.st_size > _SAMPLED_BYTES
            state = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
            digest.update(_remembered_digest(file.resolve(), state) if is_large_input else _digest(file))
        else:
            digest.update(str(status.st_mtime_ns).encode())
    return digest.hexdigest()


def _digest(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


@lru_cache(maxsize=64)
def _remembered_digest(file: Path, state: tuple[int, ...]) -> bytes:
    return _digest(file)


def content_sample(paths: Iterable[Path]) -> str:
    """Hash 16 MiB from all over some files. Unlike the fingerprint of a large image, it survives copying."""
    files, digest = files_within(paths), hashlib.sha256()
    chosen = files[:: -(-len(files) // 64)] if files else []
    pieces = 256 // max(len(chosen), 1)
    for file in chosen:
        size = file.stat().st_size
        with file.open("rb") as stream:
            for piece in range(pieces):
                stream.seek(size * piece // pieces)
                digest.update(stream.read(_SAMPLED_BYTES // 256))
    return digest.hexdigest()


def files_within(paths: Iterable[Path]) -> list[Path]:
    """Return the files among some paths and at any depth in the folders among them, without litter."""
    files = []
    for path in paths:
        inside = (file for file in path.rglob("*") if file.is_file() and not is_litter(file.name))
        files += sorted(inside, key=Path.as_posix) if path.is_dir() else [path]  # Windows sorts otherwise
    return files
