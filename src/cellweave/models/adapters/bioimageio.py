"""Models in the bioimage.io format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.models.adapters.devices import check_device, torch_device
from cellweave.models.adapters.protocol import Masks, PlaneModel, Planes, showing

_INERT = ("onnx", "torchscript")
_WITH_CODE = ("pytorch_state_dict",)
_LAYERS = ("labels", "foreground", "boundaries", "other")
_ROLES = ("nucleus", "membrane", "cytoplasm")
_MICROMETRES = {"nanometer": 1e-3, "micrometer": 1.0, "millimeter": 1e3}


def load(
    name: str, device: str, output: str = "", channels: str = "", threshold: float = 0.5, trust: bool = False
) -> PlaneModel:
    from bioimageio.core import Sample, Tensor, create_prediction_pipeline, load_model_description
    from bioimageio.core.backends import create_model_adapter
    from bioimageio.core.proc_setup import get_requried_measures
    from bioimageio.core.stat_calculators import compute_measures

    layers = _words(output)
    if not set(layers) <= set(_LAYERS) or not set(layers) - {"other"}:
        raise InputError(
            f"Say what each output channel of the model is ({', '.join(_LAYERS)}), as in "
            "--model-option output=labels or --model-option output=foreground,boundaries."
        )
    description = load_model_description(_source(name), format_version="latest", perform_io_checks=False)
    source, target = description.inputs[0], description.outputs[0]
    axes = {str(axis.id) if axis.type == "space" else axis.type: axis for axis in source.axes}
    if len(description.inputs) > 1 or set(axes) - {"batch", "channel"} != {"y", "x"}:
        raise InputError(
            f"{name} does not take one 2D image: its axes are {', '.join(axes)}. Use a 2D model."
        )
    roles, count = _words(channels), axes["channel"].size if "channel" in axes else 1
    if (len(roles) or 1) != count or not set(roles) <= set(_ROLES):
        raise InputError(
            f"{name} takes {count} channel(s). Give their roles in order, as in "
            "--model-option channels=nucleus,membrane."
        )
    weights = _choose_weights(description, name, device, trust)
    network = create_model_adapter(description, devices=[device], weight_format_priority_order=[weights])
    network.load()
    measures = get_requried_measures(description).pre

    def pick(given: Mapping[str, np.ndarray], kind: str) -> np.ndarray:
        if missing := set(roles) - set(given):
            raise InputError(f"{name} takes a {min(missing)} channel. Name it with --{min(missing)}.")
        return np.stack([given[role] for role in roles] or [showing(given, kind)], -3)

    def sample(plane: np.ndarray, statistics: Mapping[Any, Any]) -> Any:
        names = [axes[key].id if key in axes else key for key in ("batch", "channel", "y", "x")]
        data = Tensor(plane[None], names).data.squeeze(
            [key for key in names[:2] if key in ("batch", "channel") and key not in axes]
        )
        tensor = Tensor.from_xarray(data.transpose(*(axis.id for axis in source.axes)))
        return Sample({source.id: tensor}, dict(statistics), None)

    def run(planes: Planes) -> Masks:
        (kind,) = planes.kinds
        # Its preprocessing then scales every plane by the statistics of the whole stack.
        spread = pick({role: values[None] for role, values in planes.samples.items()}, kind)
        statistics = compute_measures(measures, [sample(spread, {})]) if measures else {}
        pipeline = create_prediction_pipeline(
            description, model_adapter=network, fixed_dataset_statistics=statistics
        )
        masks = []
        for plane in pick(planes.channels, kind):
            rows, columns = plane.shape[1:]
            fit = {key: _fitting(axes[key].size, side) for key, side in (("y", rows), ("x", columns))}
            padding = [(0, 0), (0, max(fit["y"] - rows, 0)), (0, max(fit["x"] - columns, 0))]
            given = sample(np.pad(plane, padding, "symmetric"), statistics)
            if fit["y"] >= rows and fit["x"] >= columns:
                result = pipeline.predict_sample_without_blocking(
                    given, skip_input_padding=True, skip_output_cropping=True
                )
            elif "labels" in layers:
                raise InputError(
                    f"{name} takes only {fit['y']} × {fit['x']} pixels, and labels cannot be tiled. Use --crop."
                )
            else:
                block = {**given.shape[source.id], **{axes[key].id: side for key, side in fit.items()}}
                result = pipeline.predict_sample_with_fixed_blocking(given, {source.id: block})
            maps = result.members[target.id].data.transpose(..., "y", "x").to_numpy()
            maps = maps.reshape(-1, *maps.shape[-2:])
            if maps.shape != (len(layers), *(given.shape[source.id][axes[key].id] for key in "yx")):
                raise InputError(
                    f"{name} gives {len(maps)} channel(s) of {maps.shape[1:]} pixels for a plane of {(rows, columns)}. "
                    "Name each channel in the option `output`, and use a model that keeps a plane's size."
                )
            masks.append(_decode(dict(zip(layers, maps[:, :rows, :columns], strict=True)), threshold))
        return {kind: masks}

    unit = _MICROMETRES.get(str(axes["x"].unit))
    record = {
        "weights": f"{description.name} ({weights})",
        "sha256": getattr(description.weights, weights).sha256,
        "licence": str(description.license),
    }
    record = {key: str(value) for key, value in record.items() if value}
    return PlaneModel(
        run, one_kind=True, pixel_size=unit and unit * axes["x"].scale, percentiles=None, record=record
    )


def _words(text: object) -> list[str]:
    return str(text).lower().replace(",", " ").split()


def _source(name: str) -> str | Path:
    """Return a package's file, or a zoo id or URL as it is."""
    path = Path(name).expanduser()
    if name and path.is_dir():
        files = sorted([*path.glob("*bioimageio.yaml"), *path.glob("rdf.yaml")])
        if not files:
            raise InputError(f"{name} holds no rdf.yaml or bioimageio.yaml. Give a bioimage.io package.")
        return files[0]
    if not name or (
        path.suffix.lower() in (".zip", ".yaml", ".yml") and "://" not in name and not path.exists()
    ):
        raise InputError(f"There is no package {name!r}. Give its path, or bioimageio:ID for one in the zoo.")
    return path if path.exists() else name


def _choose_weights(description: Any, name: str, device: str, trust: bool) -> str:
    allowed = _INERT + _WITH_CODE * bool(trust)
    present = [weights for weights in allowed if getattr(description.weights, weights)]
    if not present:
        raise InputError(
            f"{name} has no {' or '.join(allowed)} weights. PyTorch's state_dict weights run code that comes "
            "with the model: if you trust its author, add --model-option trust=true."
        )
    if present[0] == "onnx" and (device == "cpu" or len(present) == 1):
        check_device(device, ["cpu"], "bioimage.io's ONNX backend")
        return "onnx"
    torch_device(device)
    return next(weights for weights in present if weights != "onnx")


def _fitting(size: Any, side: int) -> int:
    """Return the least size of an axis that holds `side` pixels, or its only size."""
    if isinstance(size, int):
        return size
    return size.min + max(-((size.min - side) // size.step), 0) * size.step


def _decode(maps: Mapping[str, np.ndarray], threshold: float) -> np.ndarray:
    """Return labels: the pieces of foreground between boundaries, grown back over those boundaries."""
    from scipy import ndimage

    if "labels" in maps:
        return maps["labels"]
    inside = maps["foreground"] > threshold if "foreground" in maps else True
    if "boundaries" not in maps:
        return ndimage.label(inside)[0]
    seeds = ndimage.label(inside & (maps["boundaries"] < threshold))[0]
    nearest = ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True)
    return seeds[tuple(nearest)] * inside
