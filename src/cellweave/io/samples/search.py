"""Finding every image among some folders and files, and a reason for each file that is left out."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cellweave.errors import InputError
from cellweave.io.folders import axis_folders, find_images, single_files
from cellweave.io.naming.file_sets import FileSet, natural_key, readable
from cellweave.io.naming.vocabulary import POSITION, THUMBNAIL
from cellweave.io.readers.formats import image_files, is_image, list_contents, open_path
from cellweave.io.store.checksums import is_litter

UNGROUPED = "all"

_OUR_RECORDS = (
    "run.json",
    "batch.json",
    "study.sqlite",
    "export.json",
    "planes.json",
    "comparison.json",
    ".masks.json",
)


@dataclass
class Search:
    """The images found so far."""

    has_no_z_size: bool = False
    """Whether the user has said, by a voxel size of only y and x, that the images are single planes."""
    named_as_image: Path | None = None
    """A folder that a sheet lists as an image."""
    images: list[FileSet] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    """What is not an image, with the reason."""
    _claimed: set[Path] = field(default_factory=set)

    def add(self, paths: Iterable[Path]) -> None:
        """Search these files, and these folders to any depth. None of them lies in another."""
        by_folder = defaultdict(list)
        for path in sorted(paths):
            by_folder[path.parent].append(path)
        top = Path(os.path.commonpath(list(by_folder))) if by_folder else None
        homes, parts_of = defaultdict[Path, list[Path]](list), cache(_axis_folders)
        for folder, entries in by_folder.items():
            # Planes in folders such as ch0 and ch1 belong together, even if a pattern matched them.
            home = folder
            while top in home.parents and home in parts_of(home.parent):
                home = home.parent
            homes[home] += entries
        for folder, entries in homes.items():
            self._take(folder, entries, ())

    def add_folder(self, folder: Path, above: tuple[Path, ...] = ()) -> None:
        if folder.resolve() in above:
            self.skipped[folder] = "a link to a folder above it"
            return
        try:
            parts = _axis_folders(folder)
            entries = [entry for part in (folder, *parts) for entry in part.iterdir() if entry not in parts]
        except OSError as error:
            problem = f"{folder} cannot be listed: {error.strerror}. Change its permissions, or move it away."
            self.images.append(FileSet(folder.parent, readable(folder.name), (folder,), problem=problem))
        else:
            self._take(folder, filter(_is_visible, entries), (*above, folder.resolve()))

    def _take(self, folder: Path, entries: Iterable[Path], above: tuple[Path, ...]) -> None:
        files, others = list[Path](), list[Path]()
        for entry in entries:
            if self._is_claimed(entry):
                continue
            if THUMBNAIL.search(entry.stem) and not entry.is_dir():
                self.skipped[entry] = "a thumbnail"
            else:
                (files if _looks_like_image(entry) else others).append(entry)
        found = find_images(folder, files, open_path)
        self._claimed |= found.claimed
        for image in found.images:
            self.images += (
                single_files(image) if self._are_cells(image) or self._are_planes(image) else [image]
            )
        for entry in sorted(others):
            if self._is_claimed(entry):
                continue
            if reason := _reason_to_skip(entry, files):
                self.skipped[entry] = reason
            else:
                self.add_folder(entry, above)

    def _is_claimed(self, entry: Path) -> bool:
        return bool(self._claimed) and entry.resolve() in self._claimed

    def _are_cells(self, image: FileSet) -> bool:
        """In the folder of a group, c1, c2 and c3 are cells or clones, and not channels."""
        is_one_image = image.folder == self.named_as_image or _is_specimen(image.folder.name, "")
        stems = (file.name.partition(".")[0] for file in image.files)
        return (
            not is_one_image
            and all(re.fullmatch(r"(?i)[cw]0*[1-9]\d*", stem) for stem in stems)
            and bool(image.axes)
        )

    def _are_planes(self, image: FileSet) -> bool:
        """Numbered files are single planes if the user says so, or if most of them differ in shape."""
        if not image.is_z_untagged or image.axes != "Z":
            return False
        if self.has_no_z_size:
            return True
        with suppress(InputError):
            shapes = Counter(open_path(file, None).shape for file in image.files)
            return 2 * max(shapes.values()) <= len(image.files)
        return False


def _axis_folders(folder: Path) -> list[Path]:
    return axis_folders(folder, image_files, open_path)


def _is_visible(entry: Path) -> bool:
    return not (entry.name.startswith(".") or is_litter(entry.name) or entry.name == "__MACOSX")


def _looks_like_image(path: Path) -> bool:
    """A file's first bytes count too. An XML file is left to the image that it describes."""
    try:
        if is_image(path):
            return True
        return path.is_file() and path.suffix.lower() != ".xml" and bool(list_contents(path))
    except InputError, OSError:
        return False


def _reason_to_skip(path: Path, beside: list[Path]) -> str | None:
    if not path.is_dir():
        return "not an image"
    held = {name for name in _OUR_RECORDS if os.path.lexists(path / name)}
    if held - {"run.json"} or (held and (path / "cells.csv").exists()):
        return "written by cellweave"
    is_bruker = path.name == "References" and any("_Cycle" in file.name for file in beside)
    return "the microscope's notes on an image" if path.name == "MetaData" or is_bruker else None


def name_images(top: Path, images: list[FileSet]) -> Iterator[tuple[FileSet, str, str]]:
    """Yield each image with its name and its group, which is the path of its folder below `top`."""
    per_folder = Counter(image.folder for image in images)
    for image in sorted(images, key=lambda one: natural_key((one.folder / one.name).as_posix())):
        parts = [readable(part) for part in image.folder.relative_to(top).parts]
        is_specimen = bool(parts) and _is_specimen(parts[-1], image.name)
        if len(image.files) > 1:
            takes_folder = is_specimen or not POSITION.search(image.name)
        else:
            takes_folder = is_specimen and len(parts) > 1
        if not image.name or (per_folder[image.folder] == 1 and takes_folder and parts):
            name = "/".join(parts) or readable(top.name)
            is_alone = per_folder[image.folder] == 1
            groups = parts[:-1] if is_alone and (is_specimen or len(parts) > 1) else parts
        else:
            name, groups = "/".join([*parts, image.name]), parts
        yield image, name, "/".join(groups) or UNGROUPED


def _is_specimen(folder: str, image: str) -> bool:
    """Tell whether a folder is named after one specimen, as emb3 is, and not after a day or a condition."""
    return folder == image or (bool(POSITION.fullmatch(folder)) and not re.match(r"(?i)day|rep", folder))
