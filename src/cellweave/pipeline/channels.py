"""Which channels show what, and reading them for the model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.models.builtin.layout import ROLES
from cellweave.models.stained import StainedVolume, combine
from cellweave.stack import Channel, Region, Stack, numbered
from cellweave.threads import in_threads

Channels = Channel | Iterable[Channel] | None


def resolve_roles(
    stack: Stack, nucleus: Channels, membrane: Channels, cytoplasm: Channels
) -> dict[str, list[int]]:
    """Return the channel numbers of each role that has any."""
    given = {"nucleus": nucleus, "membrane": membrane, "cytoplasm": cytoplasm}
    roles = {role: numbers for role, channels in given.items() if (numbers := stack.indices(channels))}
    if not roles:
        raise InputError(
            "Say what the channels show, with --nucleus, --membrane or --cytoplasm. "
            f"{stack.source.name} has: {numbered(stack.channels)}."
        )
    return roles


def recorded_roles(run: Mapping[str, Any], stack: Stack | None = None) -> dict[str, list[int]]:
    """Return the channel numbers of each role in a result's run; none if `stack` has other channels."""
    names = run["input"]["channels"] if run["input"] else []
    if stack and list(stack.channels) != names:
        return {}
    settings = {"cytoplasm": run["settings"].get("channel")} | run["settings"]  # as `isolate` calls it
    given = {role: np.atleast_1d(settings.get(role) or []) for role in ROLES}
    roles = {role: [names.index(name) for name in given[role] if name in names] for role in ROLES}
    return {role: numbers for role, numbers in roles.items() if numbers}


def read_stained(stack: Stack, roles: Mapping[str, list[int]]) -> StainedVolume:
    """Read one time point, with the markers of each role combined."""
    volumes = in_threads(lambda numbers: combine(map(stack.read, numbers)), roles.values())
    return StainedVolume(dict(zip(roles, volumes, strict=True)), stack.spacing)


def read_raw(stack: Stack, roles: Mapping[str, list[int]], region: Region = ()) -> StainedVolume:
    """Read one time point, or a region of it, with the raw intensities of each role added up."""
    channels = {
        role: np.stack([stack.read(n, region) for n in roles[role]]).sum(0, np.float32) for role in roles
    }
    return StainedVolume(channels, stack.spacing)


def given_roles(stack: Stack, *channels: Channels) -> dict[str, list[int]]:
    """Return the roles of the nucleus, membrane and cytoplasm channels, if any is named."""
    return resolve_roles(stack, *channels) if any(given is not None for given in channels) else {}


def role_names(stack: Stack, roles: Mapping[str, list[int]]) -> dict[str, list[str]]:
    return {role: [stack.channels[number] for number in numbers] for role, numbers in roles.items()}
