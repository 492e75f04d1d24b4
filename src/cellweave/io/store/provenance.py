"""What a result records of its image, so that it can be found, checked and read the same way again."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellweave.errors import InputError
from cellweave.io.folders import open_set
from cellweave.io.images import ImageLike, one_time_point, open_image
from cellweave.io.naming.file_sets import FileSet, natural_key
from cellweave.io.readers.formats import image_files, list_contents, open_path
from cellweave.io.store.checksums import (
    HASH_CONTENT_UP_TO,
    content_sample,
    files_within,
    fingerprint,
    joint_fingerprint,
)
from cellweave.progress import say
from cellweave.stack import Source, Stack

_STACKED = "folder of "  # `Source.format` starts with this if the image was joined from several files


def describe_input(stack: Stack) -> dict[str, Any]:
    """Return the record that lets `open_input` find and check an image again."""
    source = stack.source
    record = {
        "path": source.path and str(source.path.resolve()),
        "fingerprint": source.path and joint_fingerprint(source.files),
        "format": source.format,
        "scene": source.scene,
        "axes": stack.axes,
        "shape": list(source.shape),
        "channels": list(stack.channels),
    }
    if source.time_point is not None:
        record["time_point"] = source.time_point
    if source.format.startswith(_STACKED) and source.parts:
        folder = Path(os.path.commonpath(source.parts))
        files = [file.relative_to(folder).as_posix() for file in source.parts]
        record |= {"folder": str(folder.resolve()), "files": files}
    if source.path and _is_large(source):
        record["content_sample"] = content_sample(source.files)
    return record


def with_relative_path(run: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Add the image's path relative to the result's folder, which still holds if both are moved together."""
    if not (record := run["input"]) or not record["path"]:
        return dict(run)
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        way = os.path.relpath(record.get("folder", record["path"]), folder.resolve())
        record = record | {"relative_path": Path(way).as_posix()}
    return {**run, "input": record}


def open_input(
    run: Mapping[str, Any],
    image: ImageLike | None = None,
    *,
    folder: Path | None = None,
    must_match: bool = False,
) -> Stack | None:
    """Open the image of the run recorded in `run`, as it was read then; `image` says where it is now.

    Without `image`, it is looked for where it was, and then from the result's `folder`.
    Returns None if that run read no file and `image` is not given. With `must_match`, an `image` with other
    content than the run's is refused.
    """
    record, size = run["input"], run["voxel_size_um"]
    if image is not None:
        stack = _reopen(record, image, size) if record else open_image(image, voxel_size=size)
        if must_match and record and record["fingerprint"] and not _may_be_copy(stack.source, record):
            raise InputError(
                f"{stack.source.name} is not the image that this result was made from: its fingerprint "
                f"differs from that of {record['path']}. Give that image, or first make a new result with "
                "`cellweave measure RESULT --image IMAGE`."
            )
        return stack
    if not record or not record["path"]:
        return None
    places = [was := Path(record.get("folder", record["path"]))]
    if folder:  # release 0.1.0 recorded no relative path, so its image is looked for in and beside the folder
        ways = [record["relative_path"]] if "relative_path" in record else [was.name, f"../{was.name}"]
        places += [(folder / way).resolve() for way in ways]
    for place in places:
        with suppress(InputError, OSError):
            try:
                stack = _reopen(record, place, size)
            except InputError as error:
                if not place.is_file() or fingerprint(place) != record["fingerprint"]:
                    continue
                say(f"Going on without the result's image, which is no longer accepted: {error.message}")
                return None
            is_copy = place != was and "content_sample" in record and _may_be_copy(stack.source, record)
            if (is_copy or _is_same(stack.source, record)) and list(stack.source.shape) == record["shape"]:
                return replace(stack, channels=tuple(record["channels"]), is_recorded=True)
    raise InputError(
        f"The result's image {record['path']} has moved or changed, or is now read differently. "
        "Say where it is with --image."
    )


def _reopen(record: Mapping[str, Any], image: ImageLike, voxel_size: Any) -> Stack:
    if isinstance(image, str | os.PathLike) and record["format"].startswith(_STACKED):
        image = _restack(record, Path(image).expanduser()) or image
    stack = open_image(image, voxel_size=voxel_size, axes=record["axes"], scene=record["scene"])
    return one_time_point(stack, record.get("time_point")) if stack.n_times > 1 else stack


def _restack(record: Mapping[str, Any], folder: Path) -> Source | None:
    """Join the files in the recorded order, whatever else their folder holds now."""
    if not folder.is_dir():
        return None
    if "files" in record:
        files = [folder / name for name in record["files"]]
    else:  # release 0.1.0 listed no files, and took them in natural order where it saw only one axis
        files = sorted(image_files(folder), key=lambda file: natural_key(file.name))
    if not files or not all(map(Path.exists, files)):
        return None
    scene = record["scene"] if list_contents(files[0]).scenes else None
    outer = len(record["shape"]) - len(open_path(files[0], scene).shape)
    axes, shape = record["axes"][:outer], tuple(record["shape"][:outer])
    if "time_point" in record and "T" in axes:  # the record's shape has only that one
        shape = tuple(
            len(files) // math.prod(shape) if a == "T" else n for a, n in zip(axes, shape, strict=True)
        )
    if math.prod(shape) != len(files) or (outer > 1 and "files" not in record):
        return None
    channels = tuple(record["channels"]) if "C" in axes else ()
    source = open_set(FileSet(folder, "", tuple(files), axes, shape, channels), open_path, scene)
    return source if "files" in record else replace(source, path=folder)


def _is_same(source: Source, record: Mapping[str, Any]) -> bool:
    if joint_fingerprint(source.files) == record["fingerprint"]:
        return True
    # Release 0.1.0 hashed the path that was given, whichever files the image was read from.
    path = source.path
    return path is not None and path.exists() and fingerprint(path) == record["fingerprint"]


def _may_be_copy(source: Source, record: Mapping[str, Any]) -> bool:
    """Tell whether an image may be the recorded one.

    An array has no fingerprint, so it passes. A large image's fingerprint includes dates, which copying may
    change, so a sample of its content is compared instead.
    """
    if not source.path or _is_same(source, record):
        return True
    return _is_large(source) and record.get("content_sample") in (None, content_sample(source.files))


def _is_large(source: Source) -> bool:
    return sum(file.stat().st_size for file in files_within(source.files)) > HASH_CONTENT_UP_TO
