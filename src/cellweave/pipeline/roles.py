"""Which channels show what, and reading them for the model."""

from collections.abc import Iterable, Mapping

from cellweave.errors import InputError
from cellweave.models.scene import Scene, combine
from cellweave.stack import Channel, Stack, numbered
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


def read_scene(stack: Stack, roles: Mapping[str, list[int]]) -> Scene:
    """Read one time point, with the markers of each role combined."""
    volumes = in_threads(lambda numbers: combine(map(stack.read, numbers)), roles.values())
    return Scene(dict(zip(roles, volumes, strict=True)), stack.spacing)
