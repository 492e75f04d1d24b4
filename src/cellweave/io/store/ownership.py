"""The one rule for deleting and replacing: only what we wrote, and only while it is as we wrote it.

Each output folder has a JSON record whose "checksums" cover its entries.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cellweave.errors import InputError
from cellweave.io.store.checksums import checksum, files_within, is_litter
from cellweave.io.store.records import read_record

RECORD_FORMAT = 1
PARTIAL = r"\.[0-9a-f]+\.partial"
"""How the hidden name of something that is still being written ends."""

_BOOKKEEPING = re.compile(rf"edits\.(lock|count)|\.written\.json|\..*{PARTIAL}")


def is_expendable(entry: Path) -> bool:
    """Tell whether an entry holds nobody's work: litter, a lock, or what a killed run left."""
    is_lock = entry.name == "run.lock" and entry.is_file() and not entry.stat().st_size
    return is_lock or is_litter(entry.name) or bool(_BOOKKEEPING.fullmatch(entry.name))


def read_own_record(path: Path) -> dict[str, Any]:
    """Return a folder's record, or an empty one if it is missing or cannot be trusted."""
    try:
        return read_record(path, RECORD_FORMAT)
    except InputError:
        return {}


def is_unchanged(entry: Path, checksums: Mapping[str, str]) -> bool:
    """Tell whether a file, or a folder with all that is in it, is as we wrote it. A symlink never is."""
    if entry.name not in checksums or entry.is_symlink():
        return False
    if entry.is_dir() and any(path.is_symlink() for path in entry.rglob("*")):
        return False
    return checksum(entry) == checksums[entry.name]


def reason_to_keep(folder: Path, record_name: str | None) -> str | None:
    """Name something in a folder that must not be deleted, or return None if all of it may be."""
    record = read_own_record(folder / record_name) if record_name else {}
    checksums, listed = record.get("checksums", {}), record.get("files", [])
    entries = [entry for entry in sorted(folder.iterdir()) if not is_expendable(entry)]
    entries = [entry for entry in entries if not (record and entry.name == record_name)]
    for entry in entries:
        if entry.name not in checksums and entry.name not in listed:
            return entry.name
    for entry in entries:
        if entry.name in checksums:
            if not is_unchanged(entry, checksums):
                return _describe_change(entry)
        # A result of release 0.1.0 has no checksum for its report, so the date has to tell.
        elif not (checksums and entry.stat().st_mtime <= (folder / str(record_name)).stat().st_mtime + 2):
            return f"{entry.name} (which may have been changed: it has no checksum)"
    return None


def _describe_change(entry: Path) -> str:
    inside = files_within([entry]) if entry.is_dir() else []
    if not inside:
        return f"a changed {entry.name}"
    newest = max(inside, key=lambda file: max(file.stat().st_mtime_ns, file.stat().st_ctime_ns))
    return f"a changed {entry.name} (its newest file is {newest.relative_to(entry.parent).as_posix()})"
