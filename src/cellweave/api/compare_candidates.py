"""The candidates of a comparison: finished labels, or options for `segment`."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.api.segment import segment
from cellweave.errors import InputError
from cellweave.io.images import ImageLike, read_labels
from cellweave.models.builtin.layout import ROLES
from cellweave.pipeline.channels import resolve_roles
from cellweave.pipeline.computed_stacks import computed_stack
from cellweave.pipeline.inputs import open_label_volumes
from cellweave.pipeline.methods.choose import METHODS
from cellweave.stack import Stack

_OPTIONS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(
        (*ROLES, "model", "method", "device", "drop", "downsample", "jaccard", "every", "choose_by"), str
    ),
    "model_python": str,
    "model_options": lambda typed: typed.split(","),
    "diameter": float,
    "nucleus_diameter": float,
    "min_slices": int,
}
"""The options of `segment` that a variant can set, with how to read each."""


@dataclass(frozen=True)
class Candidate:
    """Either opened label `volumes`, or the `options` of a run."""

    name: str
    volumes: Mapping[str, Stack] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    def labels(self, stack: Stack) -> dict[str, np.ndarray]:
        """Return "cells", "nuclei" or both, for the stack's time point."""
        if self.volumes:
            return {kind: read_labels(volume.at(stack.time)) for kind, volume in self.volumes.items()}
        return segment(computed_stack(stack, stack.read), **self.options).loaded()


def from_files(image: Stack, labels: Sequence[ImageLike] | Mapping[str, ImageLike] | None) -> list[Candidate]:
    """Open label volumes and result folders. Those of a list are named by their paths."""
    if isinstance(labels, Mapping):
        return [Candidate(str(name), open_label_volumes(image, source)) for name, source in labels.items()]
    sources: Any = labels if isinstance(labels, list | tuple) else [] if labels is None else [labels]
    return [
        Candidate(
            str(source) if isinstance(source, str | Path) else f"labels {number}",
            open_label_volumes(image, source),
        )
        for number, source in enumerate(sources, 1)
    ]


def from_options(
    stack: Stack,
    roles: Mapping[str, list[int]],
    models: Iterable[str | os.PathLike[str]] | None,
    methods: Iterable[str] | None,
    variants: Iterable[str | Mapping[str, Any]] | None,
    required: bool,
) -> list[Candidate]:
    """Return a run for each combination. With no choice given: none or, if `required`, "maps" and "paper"."""
    choices = [
        [{"model": model} for model in _listed(models)],
        [{"method": method.strip()} for typed in _listed(methods) for method in typed.split(",")],
        list(map(_parse_variant, _listed(variants))),
    ]
    if not any(choices):
        if not required:
            return []
        choices = [[{"method": method} for method in ("maps", "paper")]]
    runs = []
    for parts in product(*filter(None, choices)):
        own = {name: value for part in parts for name, value in part.items()}
        if str(own.get("method", METHODS[0])).lower() not in METHODS:
            raise InputError(f"There is no method {own['method']!r}. Use one of: {', '.join(METHODS)}.")
        channels = resolve_roles(stack, *(own.get(role, roles.get(role)) for role in ROLES))
        name = " ".join(f"{key.replace('_', '-')}={_shown(value)}" for key, value in own.items())
        runs.append(Candidate(name or "defaults", options=own | dict.fromkeys(ROLES) | channels))
    return runs


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike | Mapping) else list(given or [])


def _parse_variant(variant: str | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(variant, Mapping):
        return dict(variant)
    words = shlex.shlex(variant, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""  # Windows paths hold backslashes
    try:
        pairs = [
            (name.lstrip("-").lower().replace("-", "_"), value)
            for name, value in (w.split("=", 1) for w in words)
        ]
        return {
            name: (_OPTIONS[name](value) if value or name not in _OPTIONS else None) for name, value in pairs
        }
    except KeyError, ValueError:
        raise InputError(
            f"--variant {variant!r} is not a list of NAME=VALUE, such as 'membrane=CD45 diameter=12'. "
            f"The names are: {', '.join(name.replace('_', '-') for name in _OPTIONS)}."
        ) from None
