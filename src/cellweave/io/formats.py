"""Choosing the reader for a path."""

from pathlib import Path

from cellweave.errors import InputError, reading
from cellweave.io.headers import Scene
from cellweave.io.tiff import open_tiff
from cellweave.stack import Source

KNOWN = "TIFF, OME-TIFF and ImageJ hyperstacks"


def open_path(path: Path, scene: Scene) -> Source:
    """Read the header of an image file. Its first bytes tell the format, whatever its name."""
    with reading(path):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(16)
            if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
                return open_tiff(path, scene)
    raise InputError(f"{path} is not an image in a known format. cellweave reads {KNOWN}.")
