"""Write the CZI files in this folder with Zeiss's own library, which has no build for Python 3.14.

uv run --no-project --python 3.13 --with pylibCZIrw tests/io/czi/write_samples.py
"""

from pathlib import Path

import numpy as np
from pylibCZIrw import czi

MOVIE = np.arange(3 * 2 * 5 * 12 * 16, dtype=np.uint16).reshape(3, 2, 5, 12, 16) + 40_000
"""TCZYX, as the tests' `movie`."""
COMPRESSIONS = {
    "plain": None,
    "zstd0": "zstd0:",
    "zstd1": "zstd1:",
    "hilo": "zstd1:PreProcess=HiLoByteUnpack",
}
ABSENT_PLANES = {
    "gap": lambda t, c, z: (t, c, z) == (0, 1, 2),
    "stopped": lambda t, c, z: t == 2 and z > 1,
    "flat-channel": lambda t, c, z: c == 0 and z > 0,
}


def create(name, compression=None):
    path = Path(__file__).with_name(f"{name}.czi")
    path.unlink(missing_ok=True)
    return czi.create_czi(str(path), compression_options=compression)


for name, compression in COMPRESSIONS.items():
    # The first two time points are two scenes, each a mosaic of two tiles.
    with create(f"mosaic-{name}", compression) as file:
        for scene, c, z, x in np.ndindex(2, 2, 3, 2):
            tile = np.ascontiguousarray(MOVIE[scene, c, z, :, 8 * x : 8 * x + 8, None])
            file.write(tile, location=(8 * x + 500 * scene - 9, 7), plane={"C": c, "Z": z}, scene=scene)
        file.write_metadata(channel_names={0: "DAPI", 1: "CD45"}, scale_x=2.5e-7, scale_y=5e-7, scale_z=1e-6)

for name, is_absent in ABSENT_PLANES.items():
    with create(name) as file:
        for t, c, z in np.ndindex(MOVIE.shape[:3]):
            if not is_absent(t, c, z):
                file.write(MOVIE[t, c, z, ..., None], plane={"T": t, "C": c, "Z": z})

# Four nuclei and the walls between them, for checks/corruption.py to damage and segment.
z, y, x = np.indices((6, 24, 24))
nuclei, walls = 4 * (z - 2.5) ** 2 + (y % 12 - 6) ** 2 + (x % 12 - 6) ** 2 < 14, (y % 12) * (x % 12) == 0
cells = np.random.default_rng(0).poisson([3 + 150 * nuclei, 3 + 150 * walls]).astype(np.uint16)
for name in ("plain", "zstd1"):
    with create(f"cells-{name}", COMPRESSIONS[name]) as file:
        for c, z in np.ndindex(cells.shape[:2]):
            file.write(cells[c, z, ..., None], plane={"C": c, "Z": z})
        file.write_metadata(channel_names={0: "DAPI", 1: "wall"}, scale_x=5e-7, scale_y=5e-7, scale_z=1e-6)
