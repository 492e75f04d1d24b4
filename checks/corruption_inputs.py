"""A small, sound example of each kind of input, and how the product reads it."""

import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import openpyxl
import tifffile
import zarr
from PIL import Image
from roifile import ImagejRoi

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.export.ome_zarr import write_image
from cellweave.io.images import open_labels, read_labels
from cellweave.io.store.score_models import read_score_model, write_score_model
from cellweave.lazy import Lazy
from cellweave.models.builtin.model import load_model
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import watch_progress
from cellweave.review_app.session import editing
from cellweave.review_app.session.result import Reviewed
from cellweave.stack import Stack

SIZE, NAMES = (1.0, 0.5, 0.5), ["DAPI", "wall"]
CZI_SAMPLES = Path(__file__).resolve().parents[1] / "tests/io/czi"
OUT = Path("out")
"""What a case writes goes here."""

Facts = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """A file that matches `pattern` is damaged, and then `read` says what the product makes of it."""

    name: str
    pattern: str
    read: Callable[[], Facts]
    guard: str = "all"
    """What can be noticed: "all" damage; damage to "pixels", and a cut; only a "cut"; or "none" for sure."""
    use: Callable[[], object] | None = None
    """A whole command, which must also cope with whatever `read` takes for something else."""


def build(vendor_files: Path) -> list[Kind]:
    """Write the examples into the current folder."""
    z, y, x = np.indices((6, 24, 24))
    cells = (1 + y // 12 * 2 + x // 12).astype(np.uint16) * ((y % 12 > 0) & (x % 12 > 0))
    nuclei = cells * (4 * (z - 2.5) ** 2 + (y % 12 - 6) ** 2 + (x % 12 - 6) ** 2 < 14)
    image = np.random.default_rng(0).poisson([3 + 150 * (nuclei > 0), 3 + 150 * (cells == 0)]).astype("u2")
    return [*_images(image, vendor_files), *_labels(cells), *_stored(cells, nuclei), *_study()]


def _images(image: np.ndarray, vendor_files: Path) -> Iterator[Kind]:
    write_ome_tiff(Path("image.ome.tif"), image, "CZYX", SIZE, NAMES)
    tifffile.imwrite("plain.tif", image[0], photometric="minisblack", metadata=None)
    sizes = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", SIZE, strict=True)}
    tifffile.imwrite("big.ome.tif", image, bigtiff=True, tile=(16, 16), metadata={"axes": "CZYX", **sizes})
    tifffile.imwrite("lzw.tif", image[0], compression="lzw", predictor=True, photometric="minisblack")
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 1}
    tifffile.imwrite("imagej.tif", image.swapaxes(0, 1), imagej=True, resolution=(2, 2), metadata=metadata)
    write_image(Path("image.zarr"), cellweave.open_image("image.ome.tif"), lambda done: None)
    zarr.create_array("bare.zarr", data=image[0], chunks=(3, 24, 24))
    shutil.make_archive("image.zarr", "zip", "image.zarr")
    np.save("image.npy", image[0])
    with h5py.File("image.h5", "w") as stored:
        stored.create_dataset("raw", data=image[0], compression="gzip").attrs["element_size_um"] = SIZE
    _save_planes("planes", image[0], "png")
    listed = [
        ("OME-TIFF, deflated", "image.ome.tif", "pixels"),
        ("OME-TIFF, big and tiled", "big.ome.tif", "cut"),
        ("TIFF, plain", "plain.tif", "cut"),
        ("TIFF, LZW", "lzw.tif", "cut"),
        ("ImageJ TIFF", "imagej.tif", "cut"),
        ("OME-Zarr", "image.zarr", "cut"),
        ("Zarr 3", "bare.zarr", "cut"),
        ("OME-Zarr, zipped", "image.zarr.zip", "cut"),
        ("NumPy", "image.npy", "cut"),
        ("HDF5", "image.h5", "cut"),
        ("folder of PNG", "planes", "all"),
        ("CZI", shutil.copyfile(CZI_SAMPLES / "cells-plain.czi", "plain.czi"), "cut"),
        ("CZI, zstd", shutil.copyfile(CZI_SAMPLES / "cells-zstd1.czi", "zstd.czi"), "cut"),
    ]
    for name, pattern in (("LIF", "lif/*.lif"), ("ND2", "nd2/cluster.nd2")):  # no library writes these
        for path in vendor_files.glob(pattern):
            listed.append((name, shutil.copyfile(path, f"vendor{path.suffix}"), "cut"))
    for name, path, guard in listed:
        pattern = f"{path}/**/*" if Path(path).is_dir() else path
        yield Kind(name, pattern, partial(_read_image, path), guard, partial(_segment, path))


def _save_planes(folder: str, volume: np.ndarray, ending: str) -> None:
    Path(folder).mkdir()
    for z, plane in enumerate(volume):
        Image.fromarray(plane).save(f"{folder}/z{z}.{ending}")


def _open(path: str) -> Stack:
    needed: dict[str, Any] = {"bare.zarr": {"axes": "ZYX"}, "vendor.lif": {"scene": 0}}
    return cellweave.open_image(path, **needed.get(path, {}))


def _read_image(path: str) -> Facts:
    stack = _open(path)
    if np.prod(stack.source.shape, dtype=float) > 1e8:  # a command would work in blocks, and refuse or read
        return {"pixels": stack.read(0, (slice(0, 1), slice(0, 9), slice(0, 9)))}
    channels = range(len(stack.channels))
    pixels = np.array([[stack.at(t).read(c) for c in channels] for t in range(stack.n_times)])
    # A part is read by other code than the whole.
    part = stack.read(0, (slice(0, 2), slice(0, 20)))
    return {"pixels": pixels, "part": part, "header": (stack.axes, stack.voxel_size, stack.channels)}


def _segment(path: str) -> None:
    stack = _open(path)
    known = [size or default for size, default in zip(stack.voxel_size, SIZE, strict=True)]
    cellweave.segment(stack, nucleus=0, voxel_size=known, out=OUT, memory="2GB", workers=1)


def _labels(cells: np.ndarray) -> Iterator[Kind]:
    write_ome_tiff(Path("labels.ome.tif"), cells, "ZYX", SIZE)
    tifffile.imwrite("labels.tif", cells.astype(np.int32), photometric="minisblack")
    _save_planes("masks", cells, "tif")

    def read(path: str) -> Facts:
        return {"pixels": read_labels(path), "header": open_labels(path).voxel_size}

    def measure(path: str) -> None:
        cellweave.measure(path, "image.ome.tif", out=OUT)

    def compose() -> Facts:
        return {"cells": cellweave.compose("masks", voxel_size=SIZE, out=OUT, workers=1).cells}

    for name, path, guard in (("deflated", "labels.ome.tif", "pixels"), ("int32", "labels.tif", "cut")):
        yield Kind(f"labels, {name}", path, partial(read, path), guard, partial(measure, path))
    yield Kind("folder of masks", "masks/*", compose, "cut")


def _facts(result: Any) -> Facts:
    tables = {"table": result.table.to_csv(), "contacts": result.contacts.to_csv(), "size": result.voxel_size}
    return tables | {name: np.asarray(labels) for name, labels in result.volumes.items()}


def _stored(cells: np.ndarray, nuclei: np.ndarray) -> Iterator[Kind]:
    def read(folder: str) -> Facts:
        result = cellweave.read_result(folder)
        return _facts(result) | {"run": result.run}

    cellweave.measure(cells, "image.ome.tif", nuclei=nuclei, out="result")
    yield Kind("result", "result/[cn]*", partial(read, "result"))
    yield Kind("result's run.json", "result/run.json", partial(read, "result"))
    build_result(
        [Segmentation(Lazy.of(cellweave.open_image(cells)))], command="segment", voxel_size=SIZE, out="large"
    )
    yield Kind("result in Zarr", "large/cells.ome.zarr/**/*", partial(read, "large"))

    reviewed = Reviewed(Path(shutil.copytree("result", "reviewed")))
    with reviewed.log.writing():
        reviewed.log.append(editing.split(reviewed, 0, 1, [(2, 2, 2), (2, 10, 10)]))
        reviewed.log.append(editing.mark(reviewed, "delete", 0, 4))
        reviewed.log.append(editing.merge(reviewed, 0, [2, 3]))
    yield Kind("edit log", "reviewed/edits.jsonl", partial(read, "reviewed"))

    options = {"nucleus": 0, "diameter": 4, "workers": 1}
    cellweave.segment("image.ome.tif", keep_masks=True, out="kept", **options)
    yield Kind("kept masks", "kept/masks_*", lambda: _facts(cellweave.compose(masks="kept", workers=1)))

    Path("model.onnx").write_bytes(load_model().data)
    yield Kind("model", "model.onnx", lambda: {"data": load_model("model.onnx").data})
    write_score_model(Path("score.json"), read_score_model("tissue"), {})
    yield Kind("score model", "score.json", lambda: asdict(read_score_model("score.json")))

    def resume(out: str) -> Facts:
        return _facts(cellweave.compose("labels.ome.tif", block="8,12,24", workers=1, out=out))

    def resume_copy() -> Facts:
        shutil.copytree(".blocks.unfinished", OUT / ".blocks.unfinished")
        return resume(f"{OUT}/blocks")

    with suppress(KeyboardInterrupt), watch_progress(_interrupt_at_measuring):
        resume("blocks")
    yield Kind("unfinished work", ".blocks.unfinished/*/*/[fmp]*/**/*", resume_copy)
    yield Kind("unfinished records", ".blocks.unfinished/*/*/*.npz", resume_copy)

    settings = (
        'nucleus = "DAPI"\ndiameter = 4.5\nvoxel-size = [1, 0.5, 0.5]\ndrop = "no_nucleus"\nworkers = 1\n'
    )
    Path("options.toml").write_text(settings, encoding="utf-8")

    def batch(earlier: str | None = None) -> Facts:
        if earlier:
            shutil.copytree(earlier, OUT)
        done = cellweave.batch("image.ome.tif", config="options.toml", out=OUT)
        if done.failed:
            raise cellweave.InputError(done.failed["image"])
        return {"table": (OUT / "cells.csv").read_bytes()}

    batch()
    OUT.rename("batch")
    yield Kind("settings", "options.toml", batch, "none")
    yield Kind("batch record", "batch/batch.json", partial(batch, "batch"))


def _interrupt_at_measuring(step: str, done: float) -> None:
    if step == "Measuring":
        signal.default_int_handler(signal.SIGINT, None)


def _study() -> Iterator[Kind]:
    Path("stacks").mkdir()
    for number in range(2):
        volume = np.random.default_rng(number).integers(0, 9, (10, 28, 28), np.uint8)
        volume[2:8, 6 : 20 + number, 6:22] += 100
        write_ome_tiff(Path(f"stacks/cell{number}.tif"), volume, "ZYX", SIZE)
    rows = [
        ["file", "group", "voxel_z"],
        ["stacks/cell0.tif", "gel", 0.75],
        ["stacks/cell1.tif", "glass", 1.5],
    ]
    _save_sheets("samples", rows)
    _save_sheets(
        "verdicts", [["stack", "auto", "A12"], ["cell0", "usable", "missed"], ["cell1", "usable", ""]]
    )
    Path("rater").mkdir()
    roi = ImagejRoi.frompoints([[6, 6], [22, 6], [22, 20], [6, 20]], name="cell0_xy")
    roi.tofile("rater/cell0_xy.roi")
    roi.tofile("rater/set.zip")
    Image.fromarray(np.pad(np.full((14, 16), 255, np.uint8), [(6, 8), (6, 6)])).save("rater/cell1_xy.png")

    def run(sheet: str, out: Path = OUT) -> Facts:
        study = cellweave.study.run(sheet, out=out, workers=1)
        if len(failed := study.failed()):
            raise cellweave.InputError(failed["error"][0])
        return {"stacks": study.stacks().drop(columns="peak_mb").to_csv()}

    def evaluate(folder: str, **given: str) -> Facts:
        study = cellweave.study.Study(shutil.copytree(folder, OUT))
        tables = cellweave.study.evaluate(study, **given).tables()
        tables |= {"results": study.results(), "verdicts": study.verdicts(), "stacks": study.stacks()}
        views = [study.projections(name)[0] for name in tables["stacks"]["stack"]]
        return {name: table.to_csv() for name, table in tables.items()} | {"projections": views}

    run("samples.csv", Path("study"))
    judged = shutil.copytree("study", "judged")
    cellweave.study.evaluate(judged, outlines="rater/cell0_xy.roi", verdicts="verdicts.csv")
    yield Kind("study database", "judged/study.sqlite", partial(evaluate, "judged"))
    for ending, guard in (("csv", "none"), ("xlsx", "all")):
        samples, verdicts = f"samples.{ending}", f"verdicts.{ending}"
        yield Kind(f"sample sheet, {ending}", samples, partial(run, samples), guard)
        yield Kind(f"verdicts, {ending}", verdicts, partial(evaluate, "study", verdicts=verdicts), guard)
    for name, guard in (("cell0_xy.roi", "cut"), ("set.zip", "all"), ("cell1_xy.png", "all")):
        path = f"rater/{name}"
        yield Kind(f"outline, {name[-3:]}", path, partial(evaluate, "study", outlines=path), guard)


def _save_sheets(name: str, rows: list[list[Any]]) -> None:
    Path(f"{name}.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(f"{name}.xlsx")
