"""A specimen with its dyes, ready for a microscope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from cellweave.labels.pieces import keep_largest_pieces
from cellweave.simulate.fields import sometimes
from cellweave.simulate.nuclei import grow_nuclei
from cellweave.simulate.stains import Stains, stain_cells, stain_nuclei
from cellweave.simulate.tissue import Tissue, fuse

Shape = tuple[int, ...]
N, M, C = "nucleus", "membrane", "cytoplasm"


@dataclass(frozen=True)
class Slide:
    """A stained specimen, and how its kind is usually imaged."""

    dyes: dict[str, np.ndarray]  # by role
    labels: dict[str, np.ndarray]  # by kind
    needs_nuclei: bool = False  # whether some cells can be told only by their nucleus
    optics: dict[str, Any] = field(default_factory=dict)  # fields of `Microscope`
    restored: bool = False
    masked: float = 0.04  # the chance that everything around the specimen is set to zero


Family = Callable[[Shape, float, Generator], Slide]


def pick(choices: Sequence[Any], rng: Generator) -> Any:
    return choices[int(rng.integers(len(choices)))]


def with_nuclei(
    cells: np.ndarray, plan: Tissue, stains: Stains, rng: Generator, choices: Sequence[Sequence[str]] = ()
) -> Slide:
    """Give each cell a nucleus, and stain a random set of roles. A few cells get none, or two."""
    cells = keep_largest_pieces(cells.astype(np.uint32))[0].astype(np.int32)
    nuclei, dividing = grow_nuclei(cells, plan, rng)
    nuclei *= rng.random(len(dividing))[nuclei] >= sometimes(0.3, 0, 0.15, rng)
    cells = fuse(cells, sometimes(0.2, 0, 0.1, rng), rng)
    roles = pick(choices or [[N], [M], [M], [M], [N, M], [N, M], [N, M], [N, C], [C], [N, M, C]], rng)
    if N not in roles:
        stains = replace(stains, unmarked=0)
    return stain_slide(
        cells, nuclei, plan.diameter, plan.diameter * plan.nucleus_size, stains, roles, rng, dividing
    )


def stain_slide(
    cells: np.ndarray, nuclei: np.ndarray, cell_width: float, nucleus_width: float, stains: Stains,
    roles: Sequence[str], rng: Generator, dividing: np.ndarray | None = None,
) -> Slide:  # fmt: skip
    dyes, labels = {}, {}
    if N in roles:
        if dividing is None:
            dividing = rng.random(nuclei.max() + 1) < sometimes(0.4, 0, 0.12, rng)
        dyes[N], labels["nuclei"] = stain_nuclei(cells, nuclei, dividing, nucleus_width, stains, rng), nuclei
    if M in roles or C in roles:
        dyes |= dict(zip((M, C), stain_cells(cells, nuclei, cell_width, stains, rng), strict=True))
        labels["cells"] = cells
    return Slide({role: dyes[role] for role in roles}, labels, needs_nuclei=stains.unmarked > 0)


def nuclei_alone(nuclei: np.ndarray, width: float, rng: Generator, **style: float) -> Slide:
    stains = replace(Stains.random(rng), leak=0, fragments=0, **style)  # type: ignore[arg-type]
    return stain_slide(nuclei, nuclei, width, width, stains, [N], rng)
