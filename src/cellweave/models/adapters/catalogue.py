"""The models that `--model` can name, and loading one."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cellweave.errors import InputError
from cellweave.models.adapters.function import from_function, import_function
from cellweave.models.adapters.protocol import Masks, PlaneModel, Planes

ENTRY_POINTS = "cellweave.models"


@dataclass(frozen=True)
class Entry:
    """A family of models."""

    loader: str
    """Names `load(name, device, **options) -> PlaneModel`, where `name` is what follows the colon."""
    package: str
    finds: str = ""
    code_licence: str = ""
    weights_licence: str = ""
    install: str = ""

    @property
    def version(self) -> str | None:
        """The installed version of its library."""
        return next((found.version for found in metadata.distributions(name=self.package)), None)


def _ours(name: str, package: str, finds: str, code: str, weights: str, install: str = "") -> Entry:
    loader = f"cellweave.models.adapters.{name}:load"
    return Entry(loader, package, finds, code, weights, install or f"pip install 'cellweave[{name}]'")


_BOTH = "cells, nuclei"
_OURS = {
    "cellpose": _ours("cellpose", "cellpose", _BOTH, "BSD-3", "trained on CC-BY-NC data"),
    "instanseg": _ours("instanseg", "instanseg-torch", _BOTH, "Apache-2.0", "Apache-2.0"),
    "stardist": _ours("stardist", "stardist", "nuclei", "BSD-3", "BSD-3"),
    "mesmer": _ours(
        "mesmer",
        "deepcell",
        _BOTH,
        "modified Apache-2.0, non-commercial",
        "non-commercial academic use",
        "pip install deepcell 'numpy<2' in a Python 3.10 environment, and name that with --model-python",
    ),
    "bioimageio": _ours("bioimageio", "bioimageio.core", "cells or nuclei", "MIT", "set by each model"),
}


def catalogue() -> dict[str, Entry]:
    """Return our adapters and those that other packages have registered, by name."""
    registered = {
        point.name.lower(): Entry(point.value, point.dist.name, code_licence=_licence(point.dist))
        for point in metadata.entry_points(group=ENTRY_POINTS)
        if point.dist
    }
    return _OURS | {name: entry for name, entry in registered.items() if name not in _OURS}


def load_adapter(
    model: str, device: str, options: Mapping[str, Any], say: Callable[[str], None]
) -> PlaneModel:
    """Load the model that `--model` names, in this process."""
    entries = catalogue()
    family, _, name = model.partition(":")
    if family.lower() not in entries and is_package(model):
        family, name = "bioimageio", model
    if not (entry := entries.get(family.lower())):
        if not re.fullmatch(r"([\w.]+|.+\.py):[\w.]+", model):
            raise InputError(
                f"There is no model {model!r}. Give builtin, {', '.join(entries)}, the path of an .onnx "
                "model or a bioimage.io package, or package.module:function. A library's own weights go "
                "after its name, as in cellpose:PATH."
            )
        return load_function(import_function(model), device, options)
    if not entry.version:
        raise InputError(f"--model {family} needs {entry.package}. Run: {entry.install}")
    if entry.weights_licence:
        say(f"{entry.package} {entry.version}. Its published weights: {entry.weights_licence}.")
    scale, options = _split_scale(options)
    try:
        load = resolve_name(entry.loader)
        _check_options(load, options, family)
        with redirect_stdout(sys.stderr):  # some libraries chat while they load
            loaded = load(name, device, **options)
    except InputError:
        raise
    except ImportError as error:
        cure = f"Run: {entry.install}" if entry.install else f"Reinstall {entry.package}."
        raise InputError(f"--model {family} could not import its library ({error}). {cure}") from error
    except Exception as error:
        raise InputError(
            f"--model {model} did not load ({type(error).__name__}: {error}). Check that its weights can be "
            f"downloaded, or that their file suits {entry.package} {entry.version}."
        ) from error
    loaded = loaded if isinstance(loaded, PlaneModel) else from_function(loaded, "cpu", {})
    record = {"library": f"{entry.package} {entry.version}", **loaded.record}
    return replace(loaded, run=partial(_run, model, loaded), record=record, **scale)


def is_package(model: str) -> bool:
    """Tell whether a path is named like a bioimage.io package, or is a folder that holds one."""
    path = Path(model).expanduser()
    return path.suffix.lower() in (".zip", ".yaml", ".yml") or any(path.glob("*.yaml"))


def load_function(function: Callable[..., Any], device: str, options: Mapping[str, Any]) -> PlaneModel:
    """Return a function from a plane to labels as a model."""
    scale, options = _split_scale(options)
    return replace(from_function(function, device, options), **scale)


def known_file(name: str, names: list[str], library: str) -> Path | None:
    """Return the path that `name` is, or None if it is one of the library's own `names`."""
    path = Path(name).expanduser()
    if name in names:
        return None
    if not path.exists():
        raise InputError(
            f"{library} has no model {name!r}, and there is no such file. "
            f"Give a path, or one of: {', '.join(dict.fromkeys(names))}."
        )
    return path.resolve()


def _run(name: str, model: PlaneModel, planes: Planes) -> Masks:
    try:
        return model.run(planes)
    except InputError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
        raise InputError(
            f"--model {name} failed ({reason}). Check that its library is up to date, that its weights suit "
            f"these channels ({', '.join(planes.channels)}), and that the device has memory for a plane."
        ) from error


def _split_scale(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Take out the two options that every model has, as fields of a PlaneModel."""
    rest = dict(options)
    given = {key: rest.pop(key) for key in ("pixel_size", "width") if key in rest}
    if len(given) > 1 or not all(
        isinstance(size, int | float) and 0 < size < 1000 for size in given.values()
    ):
        raise InputError("Give a model either pixel_size, in µm, or width, in pixels: from 0 to 1000.")
    widths = dict.fromkeys(("cells", "nuclei"), given["width"]) if "width" in given else {}
    return ({"pixel_size": given.get("pixel_size"), "widths": widths} if given else {}), rest


def _check_options(load: Callable[..., Any], options: Mapping[str, Any], family: str) -> None:
    parameters = list(inspect.signature(load).parameters.values())[2:]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return
    defaults = {parameter.name: parameter.default for parameter in parameters}
    for key, value in options.items():
        if key not in defaults:
            known = ", ".join([*defaults, "pixel_size", "width"])
            raise InputError(f"--model {family} has no option {key!r}. Use any of: {known}.")
        if isinstance(defaults[key], int | float) and not isinstance(value, int | float):
            raise InputError(f"The option {key} is {value!r}. Give a value such as {defaults[key]}.")


def _licence(package: metadata.Distribution) -> str:
    stated = [*package.metadata.get_all("License-Expression", []), *package.metadata.get_all("License", [])]
    return next(iter("\n".join(stated).splitlines()), "")
