"""Any Python function from a plane to labels."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from cellweave.errors import InputError
from cellweave.models.adapters.protocol import Masks, PlaneModel, Planes

_ROLES = ("nucleus", "membrane", "cytoplasm")


def from_function(function: Callable[..., Any], device: str, options: Mapping[str, Any]) -> PlaneModel:
    """Call `function(plane)` for each plane and kind, with those of the facts below that it names."""
    signature = inspect.signature(function)
    named = list(signature.parameters)[1:]
    if device != "cpu" and "device" not in named:
        raise InputError(
            f"The model is a function with no `device` parameter, so it cannot be sent to {device!r}. "
            "Add one, or leave --device out."
        )

    def facts(planes: Planes, kind: str, number: int) -> dict[str, Any]:
        return {
            **{role: planes.channels[role][number].copy() for role in planes.channels if role in named},
            "kind": kind,
            "pixel_size": planes.pixel_size,
            "diameter": planes.diameters[kind],
            "view": planes.view,
            "index": planes.indices[number],
            "device": device,
        }

    offered = (*_ROLES, "kind", "pixel_size", "diameter", "view", "index", "device")
    wanted = [name for name in offered if name in named and name not in options]
    try:
        signature.bind(None, **dict.fromkeys(wanted), **options)
    except TypeError as error:
        raise InputError(
            f"The model's function cannot be called: {error}. It gets a plane, any of {', '.join(offered)}, "
            "and each --model-option."
        ) from error

    def run(planes: Planes) -> Masks:
        masks: dict[str, list[Any]] = {kind: [] for kind in planes.kinds}
        for kind in planes.kinds:
            for number, plane in enumerate(planes.showing(kind)):
                known = facts(planes, kind, number)
                masks[kind].append(function(plane, **{name: known.get(name) for name in wanted}, **options))
        return masks

    return PlaneModel(run)


def import_function(name: str) -> Callable[..., Any]:
    """Return the function "package.module:function" or "folder/file.py:function"."""
    where, _, attribute = name.rpartition(":")
    file = Path(where).expanduser().resolve() if where.endswith(".py") else None
    # Last on the path, so that the user's folder shadows no installed package.
    sys.path.append(str(file.parent if file else Path.cwd()))
    try:
        if file:
            spec: Any = importlib.util.spec_from_file_location(f"cellweave_model_{file.stem}", file)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(where)
        function = attrgetter(attribute)(module)
    except (ImportError, FileNotFoundError, AttributeError) as error:
        raise InputError(
            f"There is no model {name!r}: {error}. Check its spelling, or see `cellweave models`."
        ) from error
    if not callable(function):
        raise InputError(f"{name} is not a function. Name one that takes a plane and returns labels.")
    return function
