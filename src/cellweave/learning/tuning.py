"""Training a model further on a user's own images, with their labels or with its own surest."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch

from cellweave.learning.batches import SIDE
from cellweave.learning.examples import Example
from cellweave.learning.fit import Trainer, rate_share
from cellweave.learning.lessons import Lesson
from cellweave.learning.saving import from_onnx, to_onnx
from cellweave.learning.simulated import simulated_plane, simulated_stack
from cellweave.learning.sources import Source, batches
from cellweave.learning.variants import make_variant
from cellweave.models.builtin.model import Model
from cellweave.progress import Advance
from cellweave.simulate.fields import log_uniform

_HELD = 36  # examples of each source
_CALIBRATION_BATCHES = 6


def tune(
    model: Model,
    lessons: Sequence[Lesson],
    steps: int,
    advance: Advance,
    seed: int = 0,
    rate: float = 2e-3,
    share: float = 0.7,
) -> Model:
    """Return the model after `steps` more steps of training, with that `share` of planes from the lessons."""
    # Simulated examples keep the network from forgetting, and so its classifiers valid.
    sources = [
        Source(partial(_variant, model, lessons), share, 150 if len(lessons[0].labels) > 1 else 30, _HELD),
        Source(simulated_stack, 0.7 * (1 - share), 100, _HELD),
        Source(simulated_plane, 0.3 * (1 - share), 10, _HELD, flat=True),
    ]
    trainer, threads = Trainer(from_onnx(model.data)), torch.get_num_threads()
    torch.set_num_threads(1)  # sums, and so weights, would differ with the number of threads
    try:
        stream = batches(sources, np.random.default_rng(seed))
        for step, batch in enumerate(islice(stream, steps)):
            trainer.step(batch, rate * rate_share(step, steps))
            advance((step + 1) / steps)
        planes = np.concatenate([b[0][..., :SIDE, :SIDE] for b in islice(stream, _CALIBRATION_BATCHES)])
        return Model(to_onnx(trainer.network, planes, model.record), model.device, model.name)
    finally:
        torch.set_num_threads(threads)


def _variant(model: Model, lessons: Sequence[Lesson], rng: np.random.Generator) -> Example:
    lesson = lessons[int(rng.integers(len(lessons)))]
    return make_variant(lesson, model.best_widths[lesson.kind] * log_uniform(0.8, 1.25, rng), rng)
