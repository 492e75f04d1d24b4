"""Lengths in micrometres, from files and from options."""

import math
from collections.abc import Sequence

from cellweave.errors import InputError
from cellweave.stack import VoxelSize

_SPELLINGS = {
    1e-6: "pm picometer",
    1e-4: "å angstrom",
    1e-3: "nm nanometer",
    1.0: r"um μm \u00b5m micron micrometer",
    1e3: "mm millimeter",
    1e4: "cm centimeter",
    1e6: "m meter",
}
_MICROMETRES = {name: factor for factor, names in _SPELLINGS.items() for name in names.split()}


def to_um(length: float | str | None, unit: str | None) -> float | None:
    """Convert a length from a file. None if it is missing or not positive, or the unit is not metric."""
    # casefold() also maps the micro sign to the Greek letter.
    factor = _MICROMETRES.get(str(unit).strip().casefold().replace("metre", "meter").removesuffix("s"))
    if factor is None or not length or not 0 < float(length) < math.inf:
        return None
    return float(f"{float(length) * factor:.12g}")


def parse_voxel_size(given: str | Sequence[float | None], known: VoxelSize) -> VoxelSize:
    """Read "Z,Y,X", or "Y,X" for a plane, or such a sequence. `known` fills what is left out."""
    try:
        parts = given.split(",") if isinstance(given, str) else list(given)
        sizes = [None if part is None else float(part) for part in parts]
    except TypeError, ValueError:
        sizes = []
    if len(sizes) not in (2, 3) or not all(size is None or 0 < size < math.inf for size in sizes):
        raise InputError(
            f"--voxel-size {given} is not three positive numbers. Give Z,Y,X in µm, for example 2,0.5,0.5."
        )
    z, y, x = [None, *sizes][-3:]
    return z or known[0], y or known[1], x or known[2]
