"""Images made from one time point of another, a channel at a time and only on demand."""

from collections.abc import Callable, Sequence

import numpy as np

from cellweave.io.images import open_image
from cellweave.lazy import Lazy
from cellweave.stack import Source, Stack


def computed_stack(
    stack: Stack,
    read: Callable[[int], np.ndarray | Lazy],
    shape: Sequence[int] | None = None,
    voxel_size: Sequence[float] | None = None,
    dtype: type | None = None,
) -> Stack:
    """Return a stack whose channel c is `read(c)`. What is not given is as in `stack`."""
    source = Source(
        "array",
        "CZYX",
        (len(stack.channels), *(shape or stack.shape)),
        np.dtype(dtype or stack.dtype),
        lambda key: read(key[0].start)[key[1:]][None],
        stack.voxel_size,
        stack.channels,
    )
    return open_image(source, voxel_size=voxel_size)


def with_noise(stack: Stack, share: float) -> Stack:
    """Add seeded Gaussian noise whose sd is `share` of each channel's maximum. Nothing turns negative."""

    def read(number: int) -> np.ndarray:
        channel = stack.read(number).astype(np.float32)
        noise = np.random.default_rng([number, round(share * 1e6)]).standard_normal(channel.shape, np.float32)
        return np.maximum(channel + share * np.abs(channel).max() * noise, channel.min(initial=0))

    return computed_stack(stack, read, dtype=np.float32)
