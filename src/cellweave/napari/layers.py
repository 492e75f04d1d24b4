"""Results as napari layers."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_warning

import cellweave
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import is_result
from cellweave.lazy import CHUNK, Lazy

LayerData = tuple[Any, dict[str, Any], str]

_COLOURS = {"nucleus": "bop blue", "membrane": "gray", "cytoplasm": "green"}
_LOAD_UP_TO = (
    2**27
)  # voxels of a channel; larger ones, and those that start hidden, are read as they are seen


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Return the reader for a result folder or its run.json, and None for anything else."""
    return read_layers if isinstance(path, str) and is_result(_folder(path)) else None


def read_layers(path: str) -> list[LayerData]:
    """Return a result's labels, on top of its image if that is still where it was."""
    result = cellweave.read_result(_folder(path))
    sizes, series = result.voxel_size, result.n_times > 1
    place: dict[str, Any] = {
        "scale": [1] * series + [size or sizes[2] or 1 for size in sizes],
        "units": ["pixel"] * series + ["µm" if sizes[2] else "pixel"] * 3,
    }
    try:
        stack = open_input(result.run, folder=result.folder)
    except cellweave.InputError:
        show_warning(f"Only the labels are shown: {result.run['input']['path']} has moved or changed.")
        stack = None
    return [
        *(_image_layers(stack, result.run["settings"], place) if stack else []),
        *label_layers(result, place),
    ]


def label_layers(result: cellweave.Result, place: Mapping[str, Any]) -> list[LayerData]:
    """Return the cells and the nuclei, each with the table as its features."""
    features = result.table.assign(index=result.table["label"])  # napari finds a label's row by "index"
    return [
        (_as_array(labels), {"name": name, "features": features, "opacity": 0.5, **place}, "labels")
        for name, labels in result.volumes.items()
    ]


def _image_layers(
    stack: cellweave.Stack, settings: Mapping[str, Any], place: Mapping[str, Any]
) -> list[LayerData]:
    colours = {name: colour for role, colour in _COLOURS.items() for name in settings.get(role) or []}
    layers = []
    for number, name in enumerate(stack.channels):
        volumes = [Lazy.of(stack.at(time), number) for time in range(stack.n_times)]
        lazy = Lazy.series(volumes) if len(volumes) > 1 else volumes[0]
        visible = name in colours or (not colours and number == 0)
        data = np.asarray(lazy) if visible and math.prod(lazy.shape) <= _LOAD_UP_TO else _as_array(lazy)
        look = {
            "name": name,
            "colormap": colours.get(name, "gray"),
            "blending": "additive",
            "visible": visible,
        }
        layers.append((data, {**look, "rgb": False, **place}, "image"))
    return layers


def _as_array(volume: Any) -> Any:
    if isinstance(volume, np.ndarray):
        return volume
    return volume.as_dask((1, 4 * CHUNK[1], 4 * CHUNK[2]))


def _folder(path: str) -> Path:
    return Path(path).parent if Path(path).name == "run.json" else Path(path)
