"""A model file: the network, and the two small classifiers that turn its maps into objects."""

import json
import os
import zlib
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError, check_format, damaged, reading
from cellweave.models.builtin.devices import check_device, check_placement, open_session
from cellweave.models.builtin.layout import FORMAT, STRIDE

BUILTIN = "builtin"
_BUILTIN_FILE = resources.files(__package__) / "builtin.onnx"
_CHECKSUM = b"\x72\x14\x0a\x08checksum\x12\x08"  # starts an entry of ONNX's metadata, with a value of 8 bytes


def sealed(data: bytes) -> bytes:
    """Append a checksum to a model. It stays valid ONNX, which has none of its own."""
    return data + _CHECKSUM + b"%08x" % zlib.crc32(data)


class Model:
    """The built-in network, or one trained from it."""

    def __init__(self, data: bytes, device: str = "cpu", name: str = BUILTIN) -> None:
        self.data, self.device, self.name = data, device.lower(), name
        check_device(self.device)
        checksum = -len(_CHECKSUM) - 8
        is_whole = sealed(data[:checksum]) == data
        if data[checksum:].startswith(_CHECKSUM) and not is_whole:
            raise damaged(name, "its checksum does not match")
        with reading(name):
            self._session = open_session(data, self.device)
            stored = self._session.get_modelmeta().custom_metadata_map.get("cellweave", "{}")
            self.record: dict[str, Any] = json.loads(stored)
        if self.device != "cpu":
            check_placement(self._session, self.device)
        if "format" not in self.record:
            raise InputError(
                f"{name} is not a cellweave model. Give one saved by --adapt or `cellweave train`."
            )
        with reading(name):
            check_format(name, self.record["format"], FORMAT)
        if not is_whole:
            raise damaged(name, "its checksum is missing")
        self.stride: int = self.record.get("stride", STRIDE // 2)

    @property
    def is_builtin(self) -> bool:
        return self.data == _BUILTIN_FILE.read_bytes()

    @property
    def best_widths(self) -> dict[str, float]:
        """How many of its pixels wide the network likes each kind of object to be."""
        return self.record.get("best_widths", {"cells": 19.0, "nuclei": 16.0})

    def __reduce__(self) -> tuple[type, tuple[bytes, str, str]]:
        return type(self), (self.data, self.device, self.name)

    def run(self, planes: np.ndarray) -> np.ndarray:
        """Return the maps of a batch of planes, both as `layout` describes them, with channels last."""
        return self._session.run(None, {"planes": planes})[0]

    def join_probability(self, features: np.ndarray) -> np.ndarray:
        """Return, for each row of pair features, the probability that the two are one object."""
        return self._classify("join", features)

    def object_confidence(self, features: np.ndarray) -> np.ndarray:
        """Return, for each row of object features, the probability that the object is right."""
        return self._classify("right", features)

    def _classify(self, question: str, features: np.ndarray) -> np.ndarray:
        inner, offset, outer, bias = (np.array(part, np.float32) for part in self.record["judges"][question])
        hidden = np.maximum(features[:, : len(inner)].astype(np.float32) @ inner + offset, 0)
        return 0.5 + 0.5 * np.tanh((hidden @ outer + bias) / 2)


def load_model(model: str | os.PathLike[str] | Model = BUILTIN, device: str = "cpu") -> Model:
    """Return the built-in model, or the one in a file."""
    if isinstance(model, Model):
        return model
    if str(model).lower() == BUILTIN:
        return Model(_BUILTIN_FILE.read_bytes(), device)
    path = Path(model).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no model {str(model)!r}. Give {BUILTIN!r} or the path of a saved .onnx model."
        )
    with reading(path):
        return Model(path.read_bytes(), device, str(path))
