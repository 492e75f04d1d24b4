"""Label stacks that ImageJ opens without a plug-in."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.lazy import Volume, planes
from cellweave.stack import VoxelSize


def write_label_stack(path: Path, labels: Volume, voxel_size: VoxelSize) -> str:
    """Write ZYX or TZYX labels in the narrowest type that keeps their ids, and say which that is."""
    top, axes = int(labels.max()), "TZYX"[-labels.ndim :]
    if top > 2**24:
        write_ome_tiff(path, labels, axes, voxel_size)
        return "uint32 OME-TIFF, because no type of ImageJ's holds ids above 16,777,216: use Bio-Formats"
    z, y, x = voxel_size
    metadata: dict[str, Any] = {"axes": axes, "min": 0, "max": top}
    if y and x:
        metadata |= {"unit": "micron"} | ({"spacing": z} if z else {})
    dtype = np.uint16 if top < 2**16 else np.float32
    tifffile.imwrite(
        path,
        (plane.astype(dtype, copy=False) for plane in planes(labels)),
        shape=labels.shape,
        dtype=dtype,
        imagej=True,
        resolution=(1 / x, 1 / y) if y and x else None,
        metadata=metadata,
    )
    return "uint16" if top < 2**16 else "float32, because ids exceed 65,535; all of them are exact"
