"""Training a model further on a few examples."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from cellweave.learning.batches import Batch, cut_batch
from cellweave.learning.examples import Example
from cellweave.learning.fit import Trainer
from cellweave.learning.saving import from_onnx, to_onnx
from cellweave.learning.simulated import simulated_plane
from cellweave.models.builtin.layout import MAPS
from cellweave.models.builtin.maps import decode
from cellweave.models.builtin.model import Model
from cellweave.progress import Advance

_PLANES, _SIDE = 6, 64  # of a batch; small, as most of a wider plane would be unlabelled
_REPLAYED, _REPLAY_EXAMPLES, _REPLAY_ANCHOR = 2, 40, 0.5  # more planes in a batch, of simulated specimens
_RATE = 3e-3
_WARM_UP = 10  # steps
_LARGEST_TUNED = 90_000  # weights in a layer; larger ones are slow to turn, and few labels overfit them
_BLENDS = (0.5, 1.0)
_CALIBRATION_BATCHES = 12
_DECODED = np.array([decode(np.arange(256), name) for name in MAPS], np.float32)


def tune(
    model: Model,
    examples: Sequence[Example],
    shares: np.ndarray,
    anchors: np.ndarray,
    steps: int,
    advance: Advance,
) -> list[Model]:
    """Return a model whose weights are halfway to those after `steps` more steps, and one with those.

    Where nothing is known, the target is the starting model's own maps, with the weight that `anchors` has
    for that example and kind. This distillation keeps the network from drifting, and its classifiers valid.
    Simulated specimens, with those targets alone, keep it from forgetting other kinds of image.
    """
    rng, network = np.random.default_rng(0), from_onnx(model.data)
    replay = [simulated_plane(rng) for _ in range(min(_REPLAY_EXAMPLES, steps))]

    def batch() -> Batch:
        chosen = rng.choice(len(examples), _PLANES, p=shares / shares.sum())
        others = [replay[n] for n in rng.integers(len(replay), size=_REPLAYED)]
        inputs, targets, weights = cut_batch([examples[n] for n in chosen] + others, rng, _SIDE)
        shown = (weights[_PLANES:] > 0).any(axis=(2, 3)) * np.float32(_REPLAY_ANCHOR)
        weights[_PLANES:] = 0
        return _anchored(model, (inputs, targets, weights), np.vstack([anchors[chosen], shown]))

    def state() -> dict[str, torch.Tensor]:
        return {name: value.clone() for name, value in network.state_dict().items()}

    def blended(share: float) -> Model:
        network.load_state_dict({name: first[name].lerp(last[name], share) for name in first})
        with _one_thread():
            return Model(to_onnx(network, planes, model.record), model.device, model.name)

    for layer in network.parameters():
        layer.requires_grad_(layer.numel() <= _LARGEST_TUNED)
    first, trainer = state(), Trainer(network)
    with _one_thread():
        for step in range(steps):
            trainer.step(batch(), _RATE * min((step + 1) / _WARM_UP, 1 - step / steps))
            advance((step + 1) / steps)
    last, planes = state(), np.concatenate([batch()[0] for _ in range(_CALIBRATION_BATCHES)])
    return list(map(blended, _BLENDS))


def _anchored(model: Model, batch: Batch, anchors: np.ndarray) -> Batch:
    """Fill in the model's own maps where a batch has no weight. Negative weights become 0."""
    inputs, targets, weights = batch
    levels = model.run(np.ascontiguousarray(inputs.transpose(0, 2, 3, 1)))
    levels = torch.pixel_shuffle(torch.from_numpy(levels).permute(0, 3, 1, 2), 2).numpy()
    own = _DECODED[np.arange(len(MAPS))[:, None, None], levels.reshape(targets.shape)]
    is_free = (weights == 0) & (inputs[:, -1:] > 0)
    weights = np.where(is_free, anchors[..., None, None], weights.clip(0))
    return inputs, np.where(is_free[:, :, None], own, targets), weights


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums, and so weights, would differ with the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
