"""Training a model further on a few examples, which takes about a minute on one core."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from cellweave.learning.batches import Batch, cut_batch
from cellweave.learning.examples import Example
from cellweave.learning.fit import Trainer
from cellweave.learning.saving import from_onnx, to_onnx
from cellweave.models.builtin.model import Model
from cellweave.progress import Advance

_PLANES, _SIDE = 6, 64  # of a batch; small, as most of a wider plane would be unlabelled
_RATE = 4e-3
_WARM_UP = 10  # steps
_LARGEST_TUNED = 50_000  # weights in a layer; the deep ones are larger, and a few labels would overfit them
_BLENDS = (1.0, 0.5)
_CALIBRATION_BATCHES = 16


def tune(
    model: Model, examples: Sequence[Example], shares: np.ndarray, steps: int, advance: Advance
) -> list[Model]:
    """Return the model after `steps` more steps, and one whose weights are halfway there."""
    rng = np.random.default_rng(0)

    def batch() -> Batch:
        chosen = rng.choice(len(examples), _PLANES, p=shares / shares.sum())
        return cut_batch([examples[number] for number in chosen], rng, _SIDE)

    start, network = from_onnx(model.data), from_onnx(model.data)
    for weights in network.parameters():
        weights.requires_grad_(weights.numel() <= _LARGEST_TUNED)
    with _one_thread():
        trainer = Trainer(network)
        for step in range(steps):
            trainer.step(batch(), _RATE * min((step + 1) / _WARM_UP, 1 - step / steps))
            advance((step + 1) / steps)
        planes = np.concatenate([batch()[0] for _ in range(_CALIBRATION_BATCHES)])
        first, last = (
            start.state_dict(),
            {name: value.clone() for name, value in network.state_dict().items()},
        )
        models = []
        for blend in _BLENDS:
            network.load_state_dict({name: first[name].lerp(last[name], blend) for name in first})
            models.append(Model(to_onnx(network, planes, model.record), model.device, model.name))
    return models


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums, and so weights, would differ with the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
