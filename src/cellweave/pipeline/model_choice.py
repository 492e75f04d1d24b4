"""Loading the model that `segment` was asked for."""

import json
import os
import uuid
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellweave.errors import InputError
from cellweave.models.adapters.catalogue import catalogue, is_package, load_adapter, load_function
from cellweave.models.adapters.protocol import PlaneModel
from cellweave.models.adapters.remote import load_remote
from cellweave.models.builtin.model import BUILTIN, Model, load_model
from cellweave.pipeline.methods.mask_sources import ModelMasks, NetworkMasks
from cellweave.pipeline.methods.protocol import MaskSource
from cellweave.progress import say

ModelLike = str | os.PathLike[str] | Model | PlaneModel | Callable[..., Any]
ModelOptions = Mapping[str, Any] | Iterable[str] | None


@dataclass(frozen=True)
class ModelChoice:
    """A network of our own kind, which always finds the scale, and any other model that takes its place."""

    network: Model
    other: PlaneModel | None
    settings: Mapping[str, Any]

    @classmethod
    def load(
        cls,
        model: ModelLike,
        device: str,
        options: ModelOptions,
        python: str | os.PathLike[str] | None,
    ) -> ModelChoice:
        options, device = _parse_options(options), device.lower()
        named = isinstance(model, str | os.PathLike)
        ours = isinstance(model, Model) or (named and _is_ours(str(model)))
        if python and (ours or not named):
            raise InputError("--model-python runs another model by its name. Give that with --model.")
        if options and (ours or isinstance(model, PlaneModel)):
            raise InputError("This model has no options. Leave --model-option out, or name another --model.")
        if ours:
            network = load_model(model, device)  # type: ignore[arg-type]
            return cls(network, None, {"model": network.name, "device": network.device})
        name = str(model) if named else getattr(model, "__qualname__", type(model).__name__)
        if isinstance(model, PlaneModel):
            other = model
        elif callable(model):
            other = load_function(model, device, options)
        elif python:
            other = load_remote(os.fspath(python), name, device, options, say)
        else:
            other = load_adapter(name, device, options, say)
        plain = json.loads(json.dumps(options, default=repr))
        settings = {
            "model": name,
            "device": device,
            "model_options": plain,
            "model_details": dict(other.record),
        }
        return cls(load_model(), other, settings)

    @property
    def masks(self) -> MaskSource:
        """The model as a source of 2D masks."""
        return ModelMasks(self.other, self.settings["model"]) if self.other else NetworkMasks(self.network)

    @property
    def weights(self) -> object:
        """Tells whether an interrupted run had the same model. One that has no record never counts as it."""
        return self.network.data, uuid.uuid4().hex if self.other and not self.other.record else ""

    def select(self, widths: Mapping[str, float | None], adapt: bool) -> dict[str, float | None]:
        """Return those of the wanted kinds that the model finds, or say why it cannot serve this run."""
        if not self.other:
            return dict(widths)
        name, main = self.settings["model"], next(iter(widths))
        if adapt:
            raise InputError(f"--adapt trains the built-in model, not {name}. Leave out one of the two.")
        if main not in self.other.kinds:
            cure = "only --nucleus" if main == "cells" else "--membrane or --cytoplasm"
            raise InputError(f"{name} finds only {' and '.join(self.other.kinds)}. Give it {cure}.")
        kinds = [main] if self.other.one_kind else [kind for kind in widths if kind in self.other.kinds]
        if len(kinds) < len(widths):
            say(f"{name} finds cells but not their nuclei.")
        return {kind: widths[kind] for kind in kinds}


def _is_ours(model: str) -> bool:
    """Tell whether a name is the built-in model's or a file's, other than a package or PyTorch weights."""
    if model.partition(":")[0].lower() in catalogue() or is_package(model):
        return False
    path = Path(model).expanduser()
    is_file = path.is_file() and not zipfile.is_zipfile(path)
    return is_file or model.lower() == BUILTIN or model.lower().endswith(".onnx")


def _parse_options(options: ModelOptions) -> dict[str, Any]:
    """Return options given as a mapping, or as typed: "flow_threshold=0.6"."""
    if options is None or isinstance(options, Mapping):
        return dict(options or {})
    parsed: dict[str, Any] = {}
    for option in [options] if isinstance(options, str) else options:
        key, equals, text = (part.strip() for part in option.partition("="))
        if not key or not equals:
            raise InputError(f"--model-option is {option!r}. Give it as NAME=VALUE.")
        parsed[key := key.replace("-", "_")] = text
        with suppress(ValueError):  # what is not a number, true or false stays text
            parsed[key] = json.loads(text.lower() if text.isalpha() else text)
    return parsed
