"""A folder of files as one image or several: a file per plane, channel, time point or position."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from cellweave.errors import InputError, reading
from cellweave.io.naming.file_sets import FileSet, natural_key, readable
from cellweave.io.naming.inference import infer_images
from cellweave.io.naming.patterns import LEGEND, match_pattern
from cellweave.io.naming.vocabulary import THUMBNAIL, are_stains
from cellweave.io.readers.frames import Position, gather
from cellweave.io.readers.headers import Scene, SeveralScenes, choose_scene
from cellweave.stack import Region, Source

OpenFile = Callable[[Path, Scene], Source]

_AXIS_FOLDER = re.compile(r"(?i)(t|tp|time|time[-_ ]?point|ch|channel|z|z[-_ ]?step)[-_ ]?\d+")
_PLANES_TO_CHECK = 3  # files that are named alike; a plate has too many to open them all


@dataclass(frozen=True)
class Survey:
    """What some files of one folder turn out to be."""

    images: list[FileSet]
    doubt: str
    """A message, if the images' names differ in a way that is not understood."""
    claimed: set[Path]
    """The files that the metadata of those images name as their parts."""


def open_folder(
    path: Path, files: list[Path], open_file: OpenFile, scene: Scene = None, *, only_planes: bool = False
) -> Source:
    """Open the image that a folder's files make, or one of several. `only_planes` is for 2D masks."""
    files = [file for file in files if not THUMBNAIL.search(file.stem)] or files
    if len(files) == 1:
        return open_file(files[0], scene)
    survey = find_images(path, files, open_file, only_planes)
    images = survey.images
    if survey.doubt:
        raise InputError(
            f"{survey.doubt} If each is an image of its own, give one file, or use `cellweave batch`."
        )
    if len({image.files for image in images}) == 1 and images[0].scene is not None:
        return open_file(images[0].files[0], scene)
    source = _open_one_of(path, images, open_file, scene)
    return replace(source, path=path) if len(images) == 1 and images[0].axes else source


def open_pattern(pattern: Path, open_file: OpenFile, scene: Scene) -> Source:
    """Open the image that a pattern such as ``img_t{t}_z{z}.tif`` describes, or one of several."""
    return _open_one_of(pattern, pattern_images(pattern), open_file, scene)


def pattern_images(pattern: Path) -> list[FileSet]:
    """List the images that a pattern describes."""
    return _named_apart(match_pattern(pattern))


def scene_names(images: Sequence[FileSet]) -> list[str]:
    """Return the names by which `--scene` picks among the images of a folder or pattern."""
    top = Path(os.path.commonpath([image.folder for image in images]))
    names = ["/".join(filter(None, [*image.folder.relative_to(top).parts, image.name])) for image in images]
    return [readable(name or top.resolve().name) for name in names]


def _open_one_of(path: Path, images: list[FileSet], open_file: OpenFile, scene: Scene) -> Source:
    if len(images) == 1:
        return open_set(images[0], open_file, scene)
    try:
        files = (file.absolute() for image in images for file in image.files)
        number, names = choose_scene(path, scene_names(images), scene, files)
    except SeveralScenes as error:
        error.args = (
            f"{error.message} `cellweave batch` does them all. To join them, give a pattern: {LEGEND}.",
        )
        raise
    return replace(open_set(images[number], open_file), scenes=names, scene=number)


def find_images(
    folder: Path, files: Sequence[Path], open_file: OpenFile, only_planes: bool = False
) -> Survey:
    """Return the images that some files of a folder make.

    What files say of each other in their metadata counts for more than their names.
    """
    files = sorted(files, key=lambda file: natural_key(file.as_posix()))
    images: list[FileSet] = []
    claimed: set[Path] = set()
    inner: dict[Path, str] = {}
    seen: dict[str, list[str]] = {}
    for file in files:
        alike = seen.setdefault(_skeleton(file), [])
        if len(alike) >= _PLANES_TO_CHECK and set(alike) == {""}:
            inner[file] = ""
        elif not (claimed and file.resolve() in claimed):
            try:
                source = open_file(file, None)
            except SeveralScenes as found:
                images += _scenes_of(folder, file, found.names)
                claimed.update(found.files if len(found.files) > 1 else ())
            except InputError:
                inner[file] = "?"  # it fails by name when its image is opened
            else:
                if len(source.files) > 1:
                    images.append(FileSet(folder, _stem(file), (file,)))
                    claimed.update(source.files)
                else:
                    inner[file] = _held_axes(source)
                    alike.append(inner[file])
    inner = {
        file: held if held != "?" else next(iter(seen[_skeleton(file)]), "TCZ")
        for file, held in inner.items()
        if not (claimed and file.resolve() in claimed)
    }
    inferred, doubt = infer_images(folder, inner, only_planes)
    for image in inferred:
        images += single_files(image) if image.is_one_file else [image]
    images.sort(key=lambda image: natural_key(image.files[0].as_posix()))
    return Survey(_named_apart(images), doubt, claimed)


def single_files(image: FileSet) -> list[FileSet]:
    """Take an image apart, into an image for each of its files."""
    return [FileSet(file.parent, _stem(file), (file,)) for file in image.files]


def axis_folders(folder: Path, list_files: Callable[[Path], list[Path]], open_file: OpenFile) -> list[Path]:
    """Return the subfolders, at any depth, that hold planes of one channel, time point or depth each."""
    subfolders = [path for path in folder.iterdir() if not path.name.startswith(".") and path.is_dir()]
    if not are_stains([path.name for path in subfolders]):
        subfolders = [path for path in subfolders if _AXIS_FOLDER.fullmatch(path.name)]
    found = []
    for path in filter(lambda path: os.access(path, os.R_OK | os.X_OK), subfolders):
        files = list_files(path)
        is_imagexpress = path.name.startswith(("TimePoint_", "ZStep_"))
        if is_imagexpress or (files and _are_planes_of_one_stack(path, files, open_file)):
            found.append(path)
        if not path.is_symlink() and (is_imagexpress or not files):
            deeper = axis_folders(path, list_files, open_file)
            found += deeper + [path] * bool(deeper and not is_imagexpress)
    return found


def _are_planes_of_one_stack(folder: Path, files: list[Path], open_file: OpenFile) -> bool:
    """Otherwise a folder named GFP or t24 holds specimens of that condition."""
    images = find_images(folder, files, open_file).images
    return len(images) == 1 and "Z" in images[0].axes


def _skeleton(file: Path) -> str:
    return re.sub(r"\d+", "0", file.name)


def _stem(file: Path) -> str:
    return readable(re.sub(r"(?i)(\.companion|(\.ome)?\.zarr|\.ome)$", "", file.stem))


def _held_axes(source: Source) -> str:
    long = {axis for axis, length in zip(source.axes, source.shape, strict=True) if length > 1}
    return "".join(axis for axis in "TCZ" if axis in long or (axis == "Z" and long - set("TCYXS")))


def scenes_of(names: Sequence[str]) -> dict[str, str]:
    """Return a name for each scene of a file, by the text that picks it."""
    counts = Counter(name.strip().casefold() for name in names)
    scenes = {}
    for number, name in enumerate(names):
        is_clear = counts[name.strip().casefold()] == 1 and name.strip() and not name.strip().isdecimal()
        scenes[name if is_clear else str(number)] = name if is_clear else f"{name} #{number}".strip()
    return scenes


def _scenes_of(folder: Path, file: Path, names: Sequence[str]) -> list[FileSet]:
    scenes = scenes_of(names).items()
    return [FileSet(folder, f"{_stem(file)} {name}", (file,), scene=scene) for scene, name in scenes]


def _named_apart(images: list[FileSet]) -> list[FileSet]:
    """Give images that would share a name, such as a.tif and a.czi, that of their first file."""
    counts = Counter((image.folder, image.name.casefold()) for image in images)
    return [
        replace(image, name=readable(f"{image.name} ({image.files[0].name})".strip()))
        if counts[image.folder, image.name.casefold()] > 1
        else image
        for image in images
    ]


def open_set(image: FileSet, open_file: OpenFile, scene: Scene = None) -> Source:
    """Stack the files of an image, which must have one shape. `scene` picks within each file."""
    if image.problem:
        raise InputError(image.problem)
    sources = [open_file(file, scene if image.scene is None else image.scene) for file in image.files]
    first = sources[0]
    if not image.axes:
        return first
    for source in sources:
        if (source.axes, source.shape) != (first.axes, first.shape):
            raise InputError(
                f"The files in {image.folder} are not parts of one image: {image.files[0].name} has shape "
                f"{first.shape} and {source.name} has {source.shape}. Give one file, or move the others away."
            )
    sizes = zip(first.axes.replace("I", "Q"), first.shape, strict=True)
    inner = "".join("Q" if axis in image.axes and length == 1 else axis for axis, length in sizes)
    if "Z" not in image.axes and inner in ("QYX", "QYXS"):
        inner = inner.replace("Q", "Z")
    if twice := set(image.axes) & set(inner):
        raise InputError(
            f"Each of the files {image.path} has the axes {first.axes}, so they cannot be joined along "
            f"{min(twice).lower()}. Give one file, or another pattern: {LEGEND}."
        )
    dtype = np.result_type(*{source.dtype for source in sources})
    return replace(
        first,
        format=f"folder of {first.format}",
        axes=image.axes + inner,
        shape=(*image.shape, *first.shape),
        dtype=dtype,
        read=partial(_read, sources, image.axes, image.shape, dtype),
        channels=image.channels or first.channels,
        path=image.path,
        notes=(*first.notes, *filter(None, [image.note])),
        parts=tuple(file.absolute() for file in image.files),
    )


def _read(
    sources: list[Source], axes: str, shape: tuple[int, ...], dtype: np.dtype, key: Region
) -> np.ndarray:
    def read_file(at: Position, part: Region) -> np.ndarray:
        source = sources[int(np.ravel_multi_index(tuple(at.values()), shape))]
        with reading(source.name):
            return source.read(part)

    return gather(read_file, axes, key, dtype)
