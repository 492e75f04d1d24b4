"""DeepCell's Mesmer. It needs Python 3.10 or older, so it always runs through `remote`."""

from cellweave.models.adapters.catalogue import known_file
from cellweave.models.adapters.devices import use_tensorflow_device
from cellweave.models.adapters.protocol import Masks, PlaneModel, Planes, hash_weights

_PUBLISHED = "MultiplexSegmentation"


def load(name: str, device: str, batch_size: int = 4) -> PlaneModel:
    name = name or _PUBLISHED
    path = known_file(name, [_PUBLISHED], "Mesmer")
    use_tensorflow_device(device)
    import tensorflow
    from deepcell.applications import Mesmer

    application = Mesmer(model=tensorflow.keras.models.load_model(path) if path else None)

    def run(planes: Planes) -> Masks:
        found = application.predict(
            planes.stacked("nuclei", "cells"), compartment="both", batch_size=batch_size
        )
        return {"cells": found[..., 0], "nuclei": found[..., 1]}

    return PlaneModel(
        run,
        pixel_size=application.model_mpp,
        percentiles=None,
        least_side=256,  # below this it does not tile, and a long plane no longer fits
        equalises=True,
        record={"weights": name, "sha256": hash_weights(application.model.get_weights())},
    )
