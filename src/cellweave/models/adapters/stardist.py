"""StarDist 2D."""

from cellweave.errors import InputError
from cellweave.models.adapters.catalogue import known_file
from cellweave.models.adapters.devices import use_tensorflow_device
from cellweave.models.adapters.protocol import Masks, PlaneModel, Planes, hash_weights

NAMES = ["2D_versatile_fluo", "2D_paper_dsb2018"]
_WIDTH = 24.0  # pixels; its models store no scale
_TILE = 1024


def load(
    name: str, device: str, prob_thresh: float | None = None, nms_thresh: float | None = None
) -> PlaneModel:
    name = name or NAMES[0]
    path = known_file(name, NAMES, "StarDist")
    if path and not any(path.glob("*.h5")):  # it would run with random weights
        raise InputError(f"{path} holds no .h5 weights. Give the folder of a trained StarDist 2D model.")
    use_tensorflow_device(device)
    from stardist.models import StarDist2D

    model = (
        StarDist2D(None, name=path.name, basedir=path.parent) if path else StarDist2D.from_pretrained(name)
    )
    if model.config.n_channel_in != 1:
        raise InputError(f"{name} takes {model.config.n_channel_in} channels. Use a model for one.")

    def run(planes: Planes) -> Masks:
        batch = planes.showing("nuclei")
        tiles = [-(-side // _TILE) for side in batch.shape[1:]]
        options = {"prob_thresh": prob_thresh, "nms_thresh": nms_thresh, "show_tile_progress": False}
        return {
            "nuclei": [
                model.predict_instances(plane, axes="YX", n_tiles=tiles, **options)[0] for plane in batch
            ]
        }

    record = {"weights": name, "sha256": hash_weights(model.keras_model.get_weights())}
    return PlaneModel(run, kinds=["nuclei"], widths={"nuclei": _WIDTH}, record=record)
