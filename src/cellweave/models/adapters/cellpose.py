"""Cellpose 3 and 4."""

import logging
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.models.adapters.catalogue import known_file
from cellweave.models.adapters.devices import torch_device
from cellweave.models.adapters.protocol import Masks, PlaneModel, Planes, hash_weights


def load(
    name: str,
    device: str,
    flow_threshold: float = 0.4,
    cellprob_threshold: float = 0.0,
    min_size: int = 15,
    batch_size: int = 8,
) -> PlaneModel:
    major, minor = map(int, version("cellpose").split(".")[:2])
    if major < 3:
        raise InputError(f"Cellpose {major} is too old. Run: pip install --upgrade cellpose")
    from cellpose import models

    name = name or ("cyto3" if major == 3 else "cpsam")
    path = known_file(name, [*models.MODEL_NAMES, *models.get_user_models()], f"Cellpose {major}")
    if major == 3:
        build: dict[str, Any] = {
            "backbone": "transformer" if "transformer" in name and not path else "default"
        }
        layout: dict[str, Any] = {"channels": [1, 2], "z_axis": 0}
    else:
        build, layout = {}, {}
        if "use_bfloat16" in signature(models.CellposeModel).parameters:  # the first releases of 4 lack it
            build["use_bfloat16"] = device != "cpu"  # most processors are slow at bfloat16
    takes_batches = not (4, 0) <= (major, minor) < (4, 2)  # those releases need a list of planes
    network = models.CellposeModel(pretrained_model=str(path or name), device=torch_device(device), **build)
    width = float(network.diam_mean) if major == 3 else 30.0
    logging.getLogger("cellpose.models").addFilter(_not_about_stitching)

    def run(planes: Planes) -> Masks:
        masks = {}
        for kind in planes.kinds:
            batch = planes.stacked(kind, "nuclei")
            if kind == "nuclei":
                batch[..., 1] = 0
            labels = network.eval(
                batch if takes_batches else list(batch),
                channel_axis=3 if takes_batches else 2,
                diameter=width,  # the planes are at its scale already
                normalize=False,
                max_size_fraction=1.0,  # one cell can fill a thin plane
                flow_threshold=flow_threshold,
                cellprob_threshold=cellprob_threshold,
                min_size=min_size,
                batch_size=batch_size,
                **layout,
            )[0]
            masks[kind] = np.reshape(labels, batch.shape[:3])
        return masks

    record = {"weights": name, "sha256": hash_weights(Path(network.pretrained_model))}
    return PlaneModel(run, widths={"cells": width, "nuclei": width}, percentiles=(1, 99), record=record)


def _not_about_stitching(record: logging.LogRecord) -> bool:
    """Cellpose takes a batch for a 3D stack, and warns that it will not be stitched."""
    return "stitch_threshold=0" not in record.getMessage()
