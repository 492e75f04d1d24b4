"""`cellweave.planes`: the three views of an image, for a model that runs elsewhere."""

from pathlib import Path
from typing import Any

import numpy as np

from cellweave.io.images import ImageLike, VoxelSizeLike, open_image
from cellweave.io.masks import PLANES_FORMAT, PLANES_RECORD, write_planes
from cellweave.io.readers.headers import Scene
from cellweave.io.store.output import check_folder, whole_folder, write_record
from cellweave.io.store.results import Folder
from cellweave.models.adapters.slicing import VIEWS, Slicing
from cellweave.pipeline.channels import Channels, read_stained, resolve_roles, role_names
from cellweave.pipeline.inputs import time_points
from cellweave.progress import say, step


def planes(
    image: ImageLike,
    *,
    out: Folder,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write every XY, XZ and YZ plane as a TIFF for a 2D model, whose masks `compose` takes back.

    The planes have square pixels, at least 32 a side, and a float32 channel for each role, scaled over
    the whole stack so that 0 is dark and 1 is bright. The options are those of `segment`.

    Returns
    -------
    dict
        What ``planes.json`` in `out` holds: the channels, the pixel size, and each view's shape.

    Examples
    --------
    >>> list(cellweave.planes("embryo.ome.tif", nucleus="DAPI", out="planes")["views"])
    ['xy', 'xz', 'yz']
    """
    stack = open_image(image, axes=axes, voxel_size=voxel_size, scene=scene)
    say(stack.describe())
    roles = resolve_roles(stack, nucleus, membrane, cytoplasm)
    slicings = [
        Slicing.native(stack.shape, stack.spacing, axis) for axis in range(3 if stack.shape[0] > 1 else 1)
    ]
    check_folder(Path(out), PLANES_RECORD, overwrite, [stack.source.path])
    record = {
        "format": PLANES_FORMAT,
        "channels": role_names(stack, roles),
        "pixel_size_um": slicings[0].pixel,
        "views": {
            VIEWS[slicing.axis]: [stack.n_times * stack.shape[slicing.axis], *slicing.padded]
            for slicing in slicings
        },
    }
    with whole_folder(Path(out), PLANES_RECORD, overwrite) as folder:
        for volume in time_points(stack):
            with step("Writing planes") as advance:
                channels = read_stained(volume, roles).channels.values()
                for slicing in slicings:
                    side = stack.shape[slicing.axis]
                    for indices in slicing.batches(range(side)):
                        batch = np.stack(
                            [slicing.pad(slicing.cut(channel, indices)) for channel in channels], 1
                        )
                        write_planes(
                            folder, slicing, volume.time if stack.n_times > 1 else None, indices, batch
                        )
                        advance((slicing.axis + indices[-1] / side) / len(slicings))
        write_record(folder / PLANES_RECORD, record)
    return record
