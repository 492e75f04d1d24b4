"""Running a method on overlapping blocks, and stitching what it finds. Every step is saved per block."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.blocks import stitching
from cellweave.errors import InputError
from cellweave.io.store.scratch import load_arrays, read_volume, save_arrays, save_volume
from cellweave.labels.counts import relabel
from cellweave.labels.dtypes import label_dtype
from cellweave.lazy import Lazy
from cellweave.parallel.block_grid import Blocks
from cellweave.parallel.pool import Pool
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import say, step
from cellweave.regions import common, extent, within
from cellweave.stack import Region
from cellweave.words import counted

FindInRegion = Callable[[Region], Segmentation]
"""Finds the objects in a region of the image, as labels 1..N. It must survive pickling."""


def find_in_blocks(
    find: FindInRegion, blocks: Blocks, folder: Path, pool: Pool, seconds: dict[str, float], title: str
) -> Segmentation:
    """Return the objects of the whole volume as lazy labels, which read from `folder`."""
    folder.mkdir(exist_ok=True)
    store, every = _Store(folder, blocks), range(len(blocks))

    def run(stage: str, name: str, task: Callable[..., Any], more: Callable[[int], Any]) -> list[Any]:
        waiting = [block for block in every if not store.record(name, block).exists()]
        if name == "found" and len(waiting) < len(blocks):
            say(f"{len(blocks) - len(waiting):,} of {len(blocks):,} blocks are done already.")
        with step(stage, seconds, title) as advance:
            pool.map(partial(store.do, name, task), [(block, more(block)) for block in waiting], advance)
            return [load_arrays(store.record(name, block)) for block in every]

    sightings = run(f"{title} {counted(len(blocks), 'blocks')}", "found", _find, lambda _: find)
    pairs = run("Matching blocks", "matched", _match, lambda _: None)
    choice = stitching.choose(
        sightings, ((a, b, pairs[a][str(axis)]) for a in every for axis, b in blocks.following(a).items())
    )

    def painters(block: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        near = blocks.meeting(blocks.region(block, (1, 1, 1)), blocks.halo)
        return {other: (choice.in_core[other], choice.in_halo[other]) for other in near}

    joined = stitching.join_pieces(blocks, run("Stitching", "pieces", _paint, painters), choice)
    return _stitched(store, joined, sightings)


@dataclass(frozen=True)
class _Store:
    """The files of one volume's blocks. A step's record is written last, and shows that it is done."""

    folder: Path
    blocks: Blocks

    def record(self, name: str, block: int) -> Path:
        return self.folder / f"{name}-{block}.npz"

    def volume(self, name: str, block: int) -> Path:
        return self.folder / f"{name}-{block}.zarr"

    def do(self, name: str, task: Callable[..., Mapping[str, Any]], item: tuple[int, Any]) -> None:
        if not self.folder.is_dir():
            raise InputError(f"A worker cannot see {self.folder}. Put --out on a file system that all share.")
        save_arrays(self.record(name, item[0]), task(self, *item))

    def found(self, block: int, region: Region) -> np.ndarray:
        """Read the codes that a block found in a region of the whole volume."""
        seen = self.blocks.region(block, self.blocks.halo)
        return read_volume(self.volume("found", block), within(region, seen))

    def final(self, starts: np.ndarray, dtype: np.dtype, only_nuclei: bool, region: Region) -> np.ndarray:
        """Read a region of the stitched labels, by giving the saved pieces their final labels."""
        labels = np.load(self.folder / "labels.npy", mmap_mode="r")
        out = np.empty(extent(region), dtype)
        for block in self.blocks.meeting(region):
            core = self.blocks.region(block)
            part, own = common(core, region), labels[starts[block] : starts[block + 1]]
            table = np.column_stack([own * (not only_nuclei), own]).ravel()
            out[within(part, region)] = relabel(
                read_volume(self.volume("pieces", block), within(part, core)), table
            )
        return out


def _find(store: _Store, block: int, find: FindInRegion) -> dict[str, Any]:
    found = find(store.blocks.region(block, store.blocks.halo))
    labels, nuclei, *_ = *found.volumes.values(), None
    codes, sighting = stitching.encode(np.asarray(labels), nuclei, store.blocks, block)
    save_volume(store.volume("found", block), codes)
    notes = {"kinds": list(found.volumes), "columns": list(found.columns), "removed": found.removed}
    columns = {
        f"column {name}": np.append(np.zeros(1, values.dtype), values)[: len(sighting["size"])]
        for name, values in found.columns.items()
    }
    return {**sighting, **columns, "notes": json.dumps(notes)}


def _match(store: _Store, block: int, _: None) -> dict[str, np.ndarray]:
    blocks, pairs = store.blocks, {}
    trusted = [-(-reach // 2) for reach in blocks.halo]  # the outer half of a halo lacks context
    for axis, other in blocks.following(block).items():
        shared = common(blocks.region(block, trusted), blocks.region(other, trusted))
        pairs[str(axis)] = stitching.match(store.found(block, shared), store.found(other, shared))
    return pairs


def _paint(
    store: _Store, block: int, painters: Mapping[int, tuple[np.ndarray, np.ndarray]]
) -> Mapping[str, Any]:
    blocks, core = store.blocks, store.blocks.region(block)
    frame = tuple(
        slice(span.start, min(span.stop + 1, end)) for span, end in zip(core, blocks.shape, strict=True)
    )
    canvas = np.zeros(extent(frame), np.uint32)
    for other, (in_core, in_halo) in painters.items():
        part = common(frame, blocks.region(other, blocks.halo))
        if all(extent(part)):
            codes = store.found(other, part)
            stitching.paint(canvas[within(part, frame)], codes, in_halo)
            own = common(part, blocks.region(other))
            if all(extent(own)) and (in_core != in_halo).any():
                stitching.paint(canvas[within(own, frame)], codes[within(own, part)], in_core)
    codes, facts = stitching.cut_pieces(canvas, core, blocks.shape)
    save_volume(store.volume("pieces", block), codes)
    return facts


def _stitched(
    store: _Store, joined: stitching.Joined, sightings: list[dict[str, np.ndarray]]
) -> Segmentation:
    notes = [json.loads(sighting["notes"].item()) for sighting in sightings]
    kinds = notes[0]["kinds"]
    columns = {
        name: np.concatenate([sighting[f"column {name}"] for sighting in sightings])[joined.source]
        for name in notes[0]["columns"]
    }
    if "no_nucleus" in columns:  # a block may have seen only the other end of a long cell
        columns["no_nucleus"] = ~joined.has_nucleus
    removed: Counter[str] = Counter()
    for note in notes:
        removed.update(note["removed"])
    dtype = np.dtype(label_dtype(len(joined.source)))
    np.save(store.folder / "labels.npy", joined.labels.astype(dtype))
    volumes = {
        kind: Lazy(store.blocks.shape, dtype, partial(store.final, joined.starts, dtype, kind != kinds[0]))
        for kind in kinds
    }
    return Segmentation(volumes.get("cells"), volumes.get("nuclei"), columns, removed)
