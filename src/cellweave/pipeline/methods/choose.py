"""Which model `segment` runs, and the way from it to 3D objects."""

import json
import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cellweave.api.compose_inputs import compose_masks
from cellweave.errors import InputError
from cellweave.models.adapters.catalogue import Entry, catalogue, is_package, load_adapter, load_function
from cellweave.models.adapters.protocol import PlaneModel
from cellweave.models.adapters.remote import load_remote
from cellweave.models.finding import find
from cellweave.models.model import BUILTIN, Model, load_model
from cellweave.models.running import ViewMasks, run_views
from cellweave.models.scene import Scene
from cellweave.pipeline.build_result import Found
from cellweave.pipeline.channels import raw_scene
from cellweave.pipeline.methods.paper import Chosen, PaperOptions, find_by_paper, image_scorer, segment_views
from cellweave.progress import Advance, say
from cellweave.stack import Stack

ModelLike = str | os.PathLike[str] | Model | PlaneModel | Callable[..., Any]
ModelOptions = Mapping[str, Any] | Iterable[str] | None


@dataclass(frozen=True)
class Segmenter:
    """A network of our own kind, which always finds the scale, and any other model that takes its place."""

    network: Model
    other: PlaneModel | None
    settings: Mapping[str, Any]
    keep: bool
    kept: list[ViewMasks] = field(default_factory=list)
    """The 2D masks of each time point so far, if they are to be kept."""

    @classmethod
    def load(
        cls,
        model: ModelLike,
        device: str,
        options: ModelOptions,
        python: str | os.PathLike[str] | None,
        keep: bool,
    ) -> "Segmenter":
        options, device = _parse_options(options), device.lower()
        named = isinstance(model, str | os.PathLike)
        ours = isinstance(model, Model) or (named and _is_ours(str(model)))
        if python and (ours or not named):
            raise InputError("--model-python runs another model by its name. Give that with --model.")
        if options and (ours or isinstance(model, PlaneModel)):
            raise InputError("This model has no options. Leave --model-option out, or name another --model.")
        if ours:
            network = load_model(model, device)  # type: ignore[arg-type]
            return cls(network, None, {"model": network.name, "device": network.device}, keep)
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
        return cls(load_model(), other, settings, keep)

    @property
    def whole_only(self) -> str | None:
        """The option in use that cannot be served in blocks, if any."""
        return "--keep-masks" if self.keep else None

    def select(
        self, widths: Mapping[str, float | None], adapt: bool, partial: bool
    ) -> dict[str, float | None]:
        """Return those of the wanted kinds that the model finds, or say why it cannot serve this run."""
        if self.keep and partial:
            raise InputError("--keep-masks needs the whole image. Leave it out, or --crop and --downsample.")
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

    def find(
        self,
        network: Model,
        volume: Stack,
        roles: Mapping[str, list[int]],
        scene: Scene,
        widths: Mapping[str, float],
        paper: PaperOptions | None,
        advance: Advance,
    ) -> Chosen:
        """Return the objects of one volume. `network` is ours, as adapted since it was loaded."""
        if not self.other and not self.keep:
            if paper:
                return find_by_paper(network, volume, roles, scene, widths, paper, advance)
            return find(network, scene, widths, advance), Found()
        scorer = image_scorer(volume, roles, scene, paper, nuclei=len(widths) == 2) if paper else None
        every = dict.fromkeys(
            widths, paper.every if paper else [1, int(scene.shape[0] > 1), int(scene.shape[0] > 1)]
        )
        if paper and len(widths) == 2 and not self.keep:
            every["nuclei"] = [paper.every[0], 0, 0]
        if self.other:
            seen = scene if self.other.percentiles else raw_scene(volume, roles)
            masks = run_views(self.other, seen, widths, every, lambda done: advance(0.9 * done))
        else:
            masks = {
                kind: list(
                    segment_views(network, scene, {kind: widths[kind]}, every[kind], lambda done: None)[:3]
                )
                for kind in widths
            }
        if self.keep:
            self.kept.append(masks)
        if not self.other and not paper:
            return find(network, scene, widths, advance), Found()
        return compose_masks(masks, paper, scorer, lambda done: advance(0.9 + 0.1 * done))


def list_models() -> list[dict[str, Any]]:
    """List the models that `segment` can name.

    Each has a `name`, its library's `version` (None if that is not installed), what it `finds`, its
    `code_licence` and `weights_licence`, and how to `install` it.
    """
    fields = ("version", "finds", "code_licence", "weights_licence", "install")
    ours = Entry("", "cellweave", "cells, nuclei", "MIT", "MIT")
    return [
        {"name": name, **{key: getattr(entry, key) for key in fields}}
        for name, entry in ({BUILTIN: ours} | catalogue()).items()
    ]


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
