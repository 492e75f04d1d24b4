"""Writing OME-TIFF."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cellweave.lazy import Lazy, planes
from cellweave.stack import VoxelSize


def write_ome_tiff(
    path: Path, array: np.ndarray | Lazy, axes: str, voxel_size: VoxelSize, channels: Sequence[str] = ()
) -> None:
    """Write an array that tifffile can read back with no extra codec."""
    metadata: dict[str, Any] = {"axes": axes}
    for axis, size in zip("ZYX", voxel_size, strict=True):
        if size:
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "µm"}
    if channels:
        metadata["Channel"] = {"Name": list(channels)}
    tifffile.imwrite(
        path,
        planes(array) if isinstance(array, Lazy) else array,
        shape=array.shape,
        dtype=array.dtype,
        ome=True,
        bigtiff=math.prod(array.shape) * array.dtype.itemsize > 2**31,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        metadata=metadata,
    )
