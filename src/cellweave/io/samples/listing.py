"""Listing the images of a batch or a study, from folders, patterns or a sample sheet."""

import glob
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from cellweave.errors import InputError, reading
from cellweave.io.folders import pattern_images, scene_names, scenes_of, single_files
from cellweave.io.naming.file_sets import FileSet, readable
from cellweave.io.naming.patterns import is_pattern
from cellweave.io.readers.formats import is_image, list_contents
from cellweave.io.samples.sample import Listing, Sample, name_key
from cellweave.io.samples.search import UNGROUPED, Search, name_images
from cellweave.io.sheets.sample_sheets import read_sheet_rows
from cellweave.io.units import parse_voxel_size
from cellweave.progress import say
from cellweave.stack import UNKNOWN_SIZE
from cellweave.words import counted

_NAMES_SHOWN = 20


def find_samples(
    sources: Sequence[Path], stains: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> Listing:
    """List the images of one sheet, or of folders, files and patterns, from their names and headers.

    `stains` are the further columns that a sheet may have, such as "nucleus". `options` are those of the
    whole run. No two samples get the same `file_name`, in any letter case.
    """
    options, first = dict(options or {}), sources[0]
    with reading(first):
        if len(sources) == 1 and first.is_file() and not is_image(first):
            listing = _from_sheet(first, stains, options)
        else:
            listing = _from_paths(sources, options)
    if listing.skipped:
        names = [readable(path.name) for path in listing.skipped]
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        say(f"Skipping {counted(len(names), 'files')} (no images): {', '.join(names[:_NAMES_SHOWN])}{more}")
    if not listing.samples:
        raise InputError(f"{first} lists no images. Give a folder with a subfolder per group, or a sheet.")
    listing.samples = [_with_defaults(sample, options) for sample in _distinct(listing.samples)]
    return listing


def _with_defaults(sample: Sample, options: dict[str, Any]) -> Sample:
    """Return a sample with the options of the whole run, where its sheet gives none."""
    merged = options | sample.options
    if options.get("voxel_size") is not None and "voxel_size" in sample.options:
        default = parse_voxel_size(options["voxel_size"], UNKNOWN_SIZE)
        merged["voxel_size"] = parse_voxel_size(sample.options["voxel_size"], default)
    return replace(sample, options=merged)


def _distinct(samples: list[Sample]) -> list[Sample]:
    seen: dict[str, Sample] = {}
    for sample in samples:
        if (twin := seen.setdefault(name_key(sample.name), sample)) is not sample:
            raise InputError(
                f"Two images are called {sample.name!r}: {twin.path} and {sample.path}. "
                "Remove one, or give each its own name in the column 'name' of a sample sheet."
            )
    return samples


def _from_paths(
    sources: Sequence[Path], options: Mapping[str, Any], named_as_image: Path | None = None
) -> Listing:
    size = options.get("voxel_size")
    search = Search(size is not None and parse_voxel_size(size, UNKNOWN_SIZE)[0] is None, named_as_image)
    paths, patterns = set[Path](), dict[FileSet, tuple[Path, str]]()
    for source in (Path(os.path.abspath(source.expanduser())) for source in sources):  # noqa: PTH100
        if is_pattern(source):
            images = pattern_images(source)
            names = scene_names(images) if len(images) > 1 else [""]
            patterns |= {image: (source, name) for image, name in zip(images, names, strict=True)}
            continue
        matches = [source] if source.exists() else glob.glob(str(source), recursive=True)  # noqa: PTH207
        if not matches:
            raise InputError(f"Nothing matches {source}. Give images, a folder of them, or a sample sheet.")
        paths |= _without_batches(set(map(Path, matches)))
    if len({path.anchor.casefold() for path in paths}) > 1:
        raise InputError("These images are on several drives. List them in a sample sheet.")
    paths = {path for path in paths if paths.isdisjoint(path.parents)}  # a folder stands for all in it
    is_one_folder = not patterns and len(paths) == 1 and min(paths).is_dir() and not is_image(min(paths))
    if is_one_folder:
        search.add_folder(min(paths))
    else:
        search.add(paths)
    images = [*search.images, *patterns]
    listing = Listing(skipped=search.skipped)
    if images:
        folders = [*(path.parent for path in paths), *(image.folder for image in images)]
        top = min(paths) if is_one_folder else Path(os.path.commonpath(folders))
        named = list(name_images(top, _one_per_file(images, options)))
        counts = Counter(name_key(name) for _, name, _ in named)
        for image, name, group in named:
            if counts[name_key(name)] > 1:  # such as emb1.czi beside the folder of its exported planes
                name = readable(f"{name} ({image.files[0].name})")
            own = {"scene": image.scene} if image.scene is not None else {}
            listing.samples.append(Sample(name, image.path, group, own, None if image.is_one_file else image))
            by_name = (
                (image.folder, image.name or image.path.name)
                if image.axes
                else (image.path, image.scene or "")
            )
            listing.origins[name] = patterns.get(image, by_name)
    return listing


def _without_batches(matches: set[Path]) -> set[Path]:
    """On a rerun, a pattern such as **/*.tif also matches what the first run wrote."""
    folders = {folder for path in matches for folder in path.parents}
    ours = {one for one in folders if (one / "batch.json").exists() or (one / "study.sqlite").exists()}
    return {path for path in matches if ours.isdisjoint(path.parents)} or matches


def _one_per_file(images: list[FileSet], options: Mapping[str, Any]) -> list[FileSet]:
    """A scene that is chosen for the whole run stands in for each file's list of scenes."""
    if options.get("scene") is None:
        return images
    whole = (one if one.scene is None else single_files(one)[0] for one in images)
    return list(dict.fromkeys(whole))


def _from_sheet(source: Path, stains: Sequence[str], options: Mapping[str, Any]) -> Listing:
    listing, seen = Listing(sheet=source), dict[object, Sample]()
    list_folder = cache(lambda path: _from_paths([path], options, path))
    for row in read_sheet_rows(source, stains):
        for sample in _images_of_row(row, list_folder, options, listing.skipped):
            files = sample.files()
            # Rows that name two files of one multi-file image, and say the same of them, are one image.
            twin = seen.setdefault((files, sample.group, repr([sample.options, sample.metadata])), sample)
            if twin.path != sample.path and len(files) > 1:
                listing.skipped[sample.path] = f"a part of {twin.name}"
            else:
                listing.samples.append(sample)
    return listing


def _images_of_row(
    row: Sample, list_folder: Callable[[Path], Listing], options: Mapping[str, Any], skipped: dict[Path, str]
) -> list[Sample]:
    """Return the image that a row names or, if it picks none of several, each of them."""
    scene, is_glob = row.options.get("scene"), "*" in row.path.name and not row.path.exists()
    with suppress(InputError):  # the row then fails by name, when it is opened
        if is_pattern(row.path) or is_glob or (row.path.is_dir() and not is_image(row.path)):
            inside = list_folder(row.path)
            skipped |= inside.skipped
            found = [
                one
                for one in inside.samples
                if scene is None or inside.origins[one.name] == (row.path, scene)
            ]
            said = {key: value for key, value in row.options.items() if key != "scene"}
            return [
                replace(
                    one,
                    name=row.name if len(found) == 1 else f"{row.name}/{one.name}",
                    group=one.group if row.group == UNGROUPED and len(found) > 1 else row.group,
                    options=said | one.options,
                    metadata=row.metadata,
                )
                for one in found
            ] or [row]
        if scene is None and options.get("scene") is None:
            scenes = scenes_of(list_contents(row.path).scenes)
            return [
                replace(row, name=f"{row.name} {name}", options=row.options | {"scene": pick})
                for pick, name in scenes.items()
            ] or [row]
    return [row]
