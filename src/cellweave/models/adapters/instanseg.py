"""InstanSeg."""

import os
from pathlib import Path

import numpy as np

from cellweave.models.adapters.catalogue import known_file
from cellweave.models.adapters.devices import torch_device
from cellweave.models.adapters.protocol import Masks, PlaneModel, Planes, hash_weights

NAMES = ["fluorescence_nuclei_and_cells", "single_channel_nuclei"]


def load(
    name: str, device: str, min_size: int | None = None, seed_threshold: float | None = None
) -> PlaneModel:
    name = name or NAMES[0]
    path = known_file(name, NAMES, "InstanSeg")
    torch_device(device)
    import torch
    from instanseg import InstanSeg

    # By default, it unpacks downloads inside its own package.
    os.environ.setdefault(
        "INSTANSEG_BIOIMAGEIO_PATH", str(Path.home() / ".cache" / "cellweave" / "instanseg")
    )
    file = path / "instanseg.pt" if path and path.is_dir() else path
    model = InstanSeg(torch.jit.load(file, map_location="cpu") if file else name, device=device, verbosity=0)
    network, given = model.instanseg, {"min_size": min_size, "seed_threshold": seed_threshold}
    options = {key: value for key, value in given.items() if value is not None}
    layers = ["nuclei", "cells"] if network.cells_and_nuclei else ["nuclei"]

    def run(planes: Planes) -> Masks:
        batch = (
            np.stack(list(planes.channels.values()), 1)
            if len(layers) == 2
            else planes.stacked("nuclei", axis=1)
        )
        found = np.stack(
            [
                model.eval_small_image(plane, normalise=False, return_image_tensor=False, **options)[0].cpu()
                for plane in batch
            ]
        )
        return {kind: found[:, layers.index(kind)] for kind in planes.kinds}

    weights = (tensor.cpu().numpy() for tensor in network.state_dict().values())
    return PlaneModel(
        run,
        kinds=layers,
        pixel_size=float(network.pixel_size),
        percentiles=(0.1, 99.9),
        record={"weights": name, "sha256": hash_weights(weights)},
    )
