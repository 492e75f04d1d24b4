"""Models in the bioimage.io format."""

from collections.abc import Mapping
from dataclasses import dataclass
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
    from bioimageio.core import load_model_description
    from bioimageio.core.backends import create_model_adapter

    source, layers, roles = _source(name), _words(output), _words(channels)
    if not set(layers) <= set(_LAYERS) or not set(layers) - {"other"}:
        raise InputError(
            f"Say what each output channel of the model is ({', '.join(_LAYERS)}), as in "
            "--model-option output=labels or --model-option output=foreground,boundaries."
        )
    description = load_model_description(source, format_version="latest", perform_io_checks=False)
    if errors := description.validation_summary.errors:
        where = ".".join(map(str, errors[0].loc))
        raise InputError(
            f"{name} is not a valid bioimage.io model ({where}: {errors[0].msg}). Export it again."
        )
    axes = {str(axis.id) if axis.type == "space" else axis.type: axis for axis in description.inputs[0].axes}
    if len(description.inputs) > 1 or set(axes) - {"batch", "channel"} != {"y", "x"}:
        raise InputError(
            f"{name} does not take one 2D image: its axes are {', '.join(axes)}. Use a 2D model."
        )
    count = axes["channel"].size if "channel" in axes else 1
    if (len(roles) or 1) != count or not set(roles) <= set(_ROLES):
        raise InputError(
            f"{name} takes {count} channel(s). Give their roles in order, as in "
            "--model-option channels=nucleus,membrane."
        )
    weights = _choose_weights(description, name, device, trust)
    # The ONNX backend takes a provider's name. Given any other, it runs on the first provider that it has.
    devices = ["CPUExecutionProvider" if weights == "onnx" else device]
    network = create_model_adapter(description, devices=devices, weight_format_priority_order=[weights])
    network.load()
    unit = _MICROMETRES.get(str(axes["x"].unit))
    record = {
        "weights": f"{description.name} ({weights})",
        "sha256": getattr(description.weights, weights).sha256,
        "licence": description.license,
    }
    return PlaneModel(
        _Package(name, description, network, axes, roles, layers, threshold).run,
        one_kind=True,
        pixel_size=unit and unit * axes["x"].scale,
        percentiles=None,
        record={key: f"{value}" for key, value in record.items() if value},
    )


@dataclass(frozen=True)
class _Package:
    name: str
    description: Any
    network: Any
    axes: Mapping[str, Any]
    """Those of its input, under "batch", "channel", "y" and "x"."""
    roles: list[str]
    layers: list[str]
    threshold: float

    def run(self, planes: Planes) -> Masks:
        from bioimageio.core import create_prediction_pipeline
        from bioimageio.core.proc_setup import get_requried_measures
        from bioimageio.core.stat_calculators import compute_measures

        (kind,) = planes.kinds
        # With these, its preprocessing scales every plane by the statistics of the whole stack.
        spread = self._channels({role: values[None] for role, values in planes.samples.items()}, kind)
        known = compute_measures(get_requried_measures(self.description).pre, [self._sample(spread, {})])
        pipeline = create_prediction_pipeline(
            self.description, model_adapter=self.network, fixed_dataset_statistics=known
        )
        maps = (self._predict(pipeline, plane, known) for plane in self._channels(planes.channels, kind))
        return {kind: [_decode(dict(zip(self.layers, m, strict=True)), self.threshold) for m in maps]}

    def _channels(self, given: Mapping[str, np.ndarray], kind: str) -> np.ndarray:
        if missing := set(self.roles) - set(given):
            raise InputError(f"{self.name} takes a {min(missing)} channel. Name it with --{min(missing)}.")
        return np.stack([given[role] for role in self.roles] or [showing(given, kind)], -3)

    def _sample(self, plane: np.ndarray, statistics: Mapping[Any, Any]) -> Any:
        from bioimageio.core import Sample, Tensor

        order = ("batch", "channel", "y", "x")
        present = [key for key in order if key in self.axes]
        array = plane[None][tuple(slice(None) if key in present else 0 for key in order)]
        tensor = Tensor(
            array.transpose(list(map(present.index, self.axes))), [a.id for a in self.axes.values()]
        )
        return Sample(id=None, members={self.description.inputs[0].id: tensor}, stat=dict(statistics))

    def _predict(self, pipeline: Any, plane: np.ndarray, statistics: Mapping[Any, Any]) -> np.ndarray:
        """Return the CYX output for a CYX plane, which is padded to a size that it takes, or else tiled."""
        _, rows, columns = plane.shape
        fit = _fitting(self.axes["y"].size, rows), _fitting(self.axes["x"].size, columns)
        padded = np.pad(
            plane, [(0, 0), (0, max(fit[0] - rows, 0)), (0, max(fit[1] - columns, 0))], "symmetric"
        )
        sample, source = self._sample(padded, statistics), self.description.inputs[0].id
        if padded.shape[1:] == fit:
            result = pipeline.predict_without_blocking(
                sample, skip_input_padding=True, skip_output_cropping=True
            )
        elif "labels" in self.layers:
            raise InputError(f"{self.name} takes only {fit} pixels, and labels cannot be tiled. Use --crop.")
        else:
            block = {**sample.shape[source], self.axes["y"].id: fit[0], self.axes["x"].id: fit[1]}
            result = pipeline.predict_with_fixed_blocking(sample, {source: block})
        maps = result.members[self.description.outputs[0].id].data.transpose(..., "y", "x").to_numpy()
        maps = maps.reshape(-1, *maps.shape[-2:])
        if maps.shape != (len(self.layers), *padded.shape[1:]):
            raise InputError(
                f"{self.name} gives {maps.shape} (channels, y, x) for a plane of {padded.shape[1:]}. Name "
                "every channel in the option `output`, and use a model that keeps a plane's size."
            )
        return maps[:, :rows, :columns]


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
