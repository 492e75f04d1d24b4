"""An endless stream of batches, from examples that are replaced as they get used."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.random import Generator

from cellweave.learning.batches import SIDE, Batch, cut_batch
from cellweave.learning.examples import Example

_PIXELS = 12 * SIDE**2  # in a batch
_WIDE_SIDE = 160  # of every fourth batch, for the layers that look furthest


@dataclass(frozen=True)
class Source:
    """A way to make examples, with its share of the training planes."""

    make: Callable[[Generator], Example]
    share: float
    uses: int  # planes that are cut from it for each new example
    held: int  # examples that are kept at once
    flat: bool = False


def batches(sources: Sequence[Source], rng: Generator) -> Iterator[Batch]:
    pools = [deque((s.make(rng) for _ in range(s.held // 6 + 1)), s.held) for s in sources]
    drawn = np.zeros(len(sources), int)
    shares, flat = np.array([s.share for s in sources]), np.array([s.flat for s in sources])
    # Only 2D examples are large enough for the wide batches, so the others make up for them.
    wide_share = 0.25 if shares[flat].sum() > 0.3 * shares.sum() else 0
    narrow = shares * np.where(flat, 1 - wide_share * shares.sum() / max(shares[flat].sum(), 1e-9), 1)
    for step in count():
        side, chances = (_WIDE_SIDE, shares * flat) if wide_share and step % 4 == 3 else (SIDE, narrow)
        examples = []
        for number in rng.choice(len(sources), round(_PIXELS / side**2), p=chances / chances.sum()):
            drawn[number] += 1
            if drawn[number] % sources[number].uses == 0:
                pools[number].append(sources[number].make(rng))
            examples.append(pools[number][rng.integers(len(pools[number]))])
        yield cut_batch(examples, rng, side)
