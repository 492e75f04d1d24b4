"""Handing a result to other tools."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.io.export import imagej, meshes, ome_zarr, outlines, single_cell
from cellweave.io.images import ImageLike, VoxelSizeLike, lazy_labels, open_labels, read_labels
from cellweave.io.samples.design import describe, renamed_apart
from cellweave.io.store.batches import BatchFolder, is_batch
from cellweave.io.store.output import check_folder, whole_folder, write_record
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import Folder, is_result, read_result
from cellweave.io.units import parse_voxel_size
from cellweave.labels.counts import box_slices
from cellweave.lazy import CHUNK, Lazy, planes
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Memory, labels_need
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.inputs import time_points
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import Advance, say, step
from cellweave.result import Result
from cellweave.stack import Stack, complete_size
from cellweave.surfaces.colours import colour_objects, type_colours
from cellweave.surfaces.meshes import Mesh, mesh_mask, mesh_objects
from cellweave.surfaces.outlines import outline_objects
from cellweave.surfaces.simplify import simplify
from cellweave.verdicts import worst_of
from cellweave.words import counted

FORMATS = (*meshes.WRITERS, "ome-zarr", "anndata", "imagej", "geojson")

_RECORD, _RECORD_FORMAT = "export.json", 1
_NOUNS = {"cells": "Cell", "nuclei": "Nucleus"}
_FILE_ENDINGS = {".obj", ".glb", ".ply", ".stl", ".zarr", ".h5ad", ".tif", ".zip", ".geojson"}


def export(
    result: Result | ImageLike,
    to: str,
    *,
    out: Folder | None = None,
    image: ImageLike | None = None,
    voxel_size: VoxelSizeLike = None,
    smooth: int = 0,
    reduce: float = 0.0,
    memory: Memory = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a result in another tool's format, into a new folder. Returns what that folder holds.

    Parameters
    ----------
    result : Result, result folder, batch folder, or any label volume
        A batch gives one AnnData for all its images, or else a folder for each.
    to : {"obj", "glb", "ply", "stl", "ome-zarr", "anndata", "imagej", "geojson"}
    out : path, optional
        By default beside the result, as ``result-obj``.
    image : path or array, optional
        For "ome-zarr": the image, if it is not where the result recorded it.
    voxel_size : (z, y, x), optional
        In micrometres, for labels that have none.
    smooth : int
        For meshes: rounds of smoothing.
    reduce : float
        For meshes: the share of the triangles to remove.
    memory : str or int, optional
        As in `segment`. Labels in OME-Zarr, and others that do not fit, are read a part at a time.

    Examples
    --------
    >>> [path.name for path in cellweave.export("result", "geojson")]
    ['cells.geojson', 'nuclei.geojson']
    """
    to = to.lower()
    _check_options(to, smooth, reduce, image)
    source = result.folder if isinstance(result, Result) else result
    folder = _folder(out, source, to)
    check_folder(folder, _RECORD, overwrite, [image, None if is_result(source) else source])
    if is_batch(source) and image is not None:
        raise InputError(f"--image is for one result, and {source} is a batch. Leave it out.")

    def write(partial: Path, result: Result) -> None:
        stack = _image(result, image) if to == "ome-zarr" else None
        check_folder(folder, _RECORD, overwrite, [stack and stack.source.path])
        _write(partial, result, stack, to, smooth, reduce)

    single = None if is_batch(source) else _load(result, voxel_size, memory)
    batch = BatchFolder(Path(str(source)))
    failed = [] if single else [sample.name for sample, _ in batch.failed()]
    with whole_folder(folder, _RECORD, overwrite) as partial:
        if single:
            write(partial, single)
        elif to == "anndata":
            _write_joint_anndata(partial, batch, voxel_size)
        else:
            for sample in batch.finished():
                (partial / sample.path.name).mkdir()
                write(partial / sample.path.name, _load(sample.path, voxel_size, memory))
        names = sorted(entry.name for entry in partial.iterdir())
        record = {
            "format": _RECORD_FORMAT,
            "to": to,
            "voxel_size_um": single and single.voxel_size,
            "smooth": smooth,
            "reduce": reduce,
            "files": names,
            **({"failed_images": failed} if failed else {}),
        }
        write_record(partial / _RECORD, record)
    if failed:
        say(f"Left out {counted(len(failed), 'images')} that failed in the batch: {', '.join(failed)}.")
    return [folder / name for name in names]


def _image(result: Result, image: ImageLike | None) -> Stack | None:
    stack = open_input(result.run, image, folder=result.folder)
    if stack and (stack.n_times, *stack.shape) != (result.n_times, *result.objects.shape[-3:]):
        raise InputError(
            f"{stack.source.name} is not on the labels' grid. Give their own image with --image."
        )
    return stack


def _write(folder: Path, result: Result, stack: Stack | None, to: str, smooth: int, reduce: float) -> None:
    if stack:
        with step("Writing the image") as advance:
            ome_zarr.write_image(folder / "image.ome.zarr", stack, advance)
    if to == "anndata":
        with step("Writing the table"):
            single_cell.anndata_of(result).write_h5ad(folder / f"{result.kind}.h5ad")
        return
    for name in result.volumes:
        with step(f"Writing the {name}") as advance:
            if to in meshes.WRITERS:
                _write_meshes(folder, result, name, to, smooth, reduce, advance)
            else:
                _write_labels(folder, result, name, to, stack is not None, advance)


def _write_joint_anndata(folder: Path, batch: BatchFolder, voxel_size: VoxelSizeLike) -> None:
    samples, parts, verdicts = batch.finished(), {}, {}
    with step("Writing the table") as advance:
        for sample in samples:
            result = _load(sample.path, voxel_size, None)
            parts[sample.name] = single_cell.anndata_of(result)
            verdicts[sample.name] = (worst_of(result.run["details"]) or {}).get("verdict")
            advance(len(parts) / len(samples))
        images = renamed_apart(describe(samples), ["verdict"]).assign(
            verdict=pd.Series(verdicts, dtype=object)
        )
        single_cell.joined(parts, images).write_h5ad(folder / f"{result.kind}.h5ad")
    if poor := list(verdicts.values()).count("poor"):
        say(f"It includes {counted(poor, 'images')} with the verdict poor: see obs['verdict'].")


def _check_options(to: str, smooth: int, reduce: float, image: ImageLike | None) -> None:
    if to not in FORMATS:
        raise InputError(f"--to {to} is not a known format. Use one of: {', '.join(FORMATS)}.")
    if smooth < 0 or not 0 <= reduce < 1:
        raise InputError("--smooth must be 0 or more, and --reduce a share from 0 to below 1, such as 0.8.")
    if (smooth or reduce) and to not in meshes.WRITERS:
        raise InputError(f"--smooth and --reduce are for meshes. Leave them out with --to {to}.")
    if image is not None and to != "ome-zarr":
        raise InputError("--image is for --to ome-zarr. For intensities, run `cellweave measure` first.")


def _folder(out: Folder | None, source: object, to: str) -> Path:
    if out is not None:
        if Path(out).suffix.lower() in _FILE_ENDINGS:
            raise InputError(f"--out names the folder that the files go into. Leave out the ending of {out}.")
        return Path(out)
    if not isinstance(source, str | Path):
        raise InputError("This result is in no folder. Say where to write with `out`.")
    path = Path(source).resolve() if Path(source).name in ("", "..") else Path(source)
    return path.with_name(
        f"{path.name if is_result(path) or is_batch(path) else path.stem.removesuffix('.ome')}-{to}"
    )


def _load(source: Result | ImageLike, voxel_size: VoxelSizeLike, memory: Memory) -> Result:
    if not isinstance(source, Result) and not is_result(source):
        labels = open_labels(source, voxel_size=voxel_size)
        say(labels.describe())
        load = read_labels if Budget([labels], memory=memory).fits(labels_need(labels)) else lazy_labels
        found = [Segmentation(load(at)) for at in time_points(labels)]
        return build_result(found, command="export", voxel_size=labels.voxel_size, keep_ids=True)
    result = source if isinstance(source, Result) else read_result(source)
    if voxel_size is None:
        return result
    return replace(
        result, run=result.run | {"voxel_size_um": parse_voxel_size(voxel_size, result.voxel_size)}
    )


def _colours(result: Result) -> tuple[dict[int, int], np.ndarray]:
    """Each label's colour at one time point, by its type or else unlike its neighbours', and the palette."""
    labels = result.table["label"].to_numpy(int)
    if types := result.run.get("calls", {}).get("types"):
        colours, palette = result.table["cell_type"].to_numpy(), type_colours(len(types["centres"]))
    else:
        colours, palette = colour_objects(labels, result.contacts[["label_a", "label_b"]].to_numpy(int))
    return dict(zip(labels.tolist(), colours.tolist(), strict=True)), palette


def _write_meshes(
    folder: Path, series: Result, name: str, to: str, smooth: int, reduce: float, advance: Advance
) -> None:
    # Even a single plane needs its true thickness here.
    spacing = complete_size(series.voxel_size, "This result")

    def items(result: Result, colours: dict[int, int], time: int) -> meshes.Items:
        for i, mesh in enumerate(_mesh_all(result, name, spacing)):
            yield f"{_NOUNS[name]}_{mesh.label}", simplify(mesh, smooth, reduce), colours.get(mesh.label, 0)
            advance((time + i / max(len(colours), 1)) / series.n_times)

    for time in range(series.n_times):
        colours, palette = _colours(series.at(time))
        stem = folder / (f"{name}-t{time}" if series.n_times > 1 else name)
        meshes.WRITERS[to](stem, items(series.at(time), colours, time), palette)


def _mesh_all(result: Result, name: str, spacing: Sequence[float]) -> Iterator[Mesh]:
    labels, table = result.volumes[name], result.table
    if not isinstance(labels, Lazy):
        yield from mesh_objects(labels, spacing)
        return
    # Objects that start in the same chunk are read together.
    bounds = table[[f"{axis}_{end}" for end in ("start", "stop") for axis in "zyx"]].to_numpy(int)
    for rows in table.groupby(list((bounds[:, :3] // CHUNK).T)).indices.values():
        corner = bounds[rows, :3].min(axis=0)
        block = labels[tuple(map(slice, corner, bounds[rows, 3:].max(axis=0)))]
        for label, box in zip(table["label"].to_numpy()[rows].tolist(), bounds[rows], strict=True):
            mask = block[box_slices(box - np.tile(corner, 2))] == label
            if mask.any():  # a cell may have no nucleus
                yield mesh_mask(mask, spacing, box[:3], label)


def _write_labels(
    folder: Path, result: Result, name: str, to: str, has_image: bool, advance: Advance
) -> None:
    labels = result.volumes[name]
    if to == "ome-zarr":
        path = folder / f"{'image' if has_image else name}.ome.zarr"
        ome_zarr.write_labels(
            path, name, open_labels(labels, voxel_size=result.voxel_size), advance, inside=has_image
        )
    elif to == "imagej":
        say(f"{name}.tif is {imagej.write_label_stack(folder / f'{name}.tif', labels, result.voxel_size)}.")
        outlines.write_rois(folder / f"{name}-rois.zip", _outlines(result, name, advance), result.n_times > 1)
    else:
        outlines.write_geojson(folder / f"{name}.geojson", _outlines(result, name, advance))


def _outlines(series: Result, name: str, advance: Advance) -> Iterator[outlines.Outline]:
    for time in range(series.n_times):
        colours, palette = _colours(series.at(time))
        rgb = np.rint(255 * palette).astype(int).tolist()
        volume = series.at(time).volumes[name]
        for z, plane in enumerate(planes(volume)):
            for label, polygons in outline_objects(plane).items():
                colour = tuple(rgb[colours.get(label, 0)])
                yield outlines.Outline(f"{_NOUNS[name]}_{label}", label, time, z, colour, polygons)
            advance((time + (z + 1) / len(volume)) / series.n_times)
