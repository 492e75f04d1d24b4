"""What an image file says about itself."""

from typing import Any

from cellweave.io.images import ImageLike, VoxelSizeLike, open_image
from cellweave.io.readers.headers import Scene


def info(
    image: ImageLike, *, axes: str | None = None, voxel_size: VoxelSizeLike = None, scene: Scene = None
) -> dict[str, Any]:
    """Return an image's axes, shape, channels, voxel size and scenes, without reading its pixels.

    Of a file with several images, the first is described unless `scene` picks another.

    Examples
    --------
    >>> cellweave.info("embryo.ome.tif")["channels"]
    ['DAPI', 'Ecad']
    """
    stack = open_image(image, axes=axes, voxel_size=voxel_size, scene=scene or 0)
    source = stack.source
    kept = [i for i, axis in enumerate(stack.axes) if axis != "Q"]
    letters = "".join(stack.axes[i] for i in kept)
    return {
        "format": source.format,
        "axes": letters if "C" in letters else letters.replace("S", "C"),
        "shape": [source.shape[i] for i in kept],
        "dtype": source.dtype.name,
        "channels": list(stack.channels),
        "voxel_size_um": list(stack.voxel_size),
        "scene": source.scene,
        "scenes": list(source.scenes),
        "notes": list(stack.notes),
    }
