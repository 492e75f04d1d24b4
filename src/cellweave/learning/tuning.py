"""Training a model further on a user's own images, with their labels or with its own surest."""

from collections.abc import Sequence

import numpy as np
import torch

from cellweave.learning.batches import cut_batch
from cellweave.learning.examples import Example
from cellweave.learning.fit import fit
from cellweave.learning.saving import from_onnx, to_onnx
from cellweave.learning.simulated import simulated_example
from cellweave.learning.variants import make_variant
from cellweave.models.finding import BEST_WIDTH
from cellweave.models.model import Model
from cellweave.models.scene import Scene
from cellweave.progress import Advance
from cellweave.resample import nearest, resample
from cellweave.threads import in_threads

Lesson = tuple[Scene, str, np.ndarray, float]
"""An image, a kind of object, its labels (negative where unsure), and its typical width in µm."""

_VARIANTS = 12
_REMINDERS = 24  # simulated specimens, which keep the network from forgetting, and its judges valid
_PATCH_VOXELS = 2_500_000


def tune(
    model: Model,
    lessons: Sequence[Lesson],
    steps: int,
    advance: Advance,
    seed: int = 0,
    rate: float = 1e-3,
    share: float = 0.7,
) -> Model:
    """Return the model after `steps` more steps of training, with that `share` of planes from the lessons."""
    count = max(_VARIANTS, len(lessons))
    own = in_threads(
        lambda i: _variant(lessons[i % len(lessons)], np.random.default_rng([seed, i])), range(count)
    )
    reminders = in_threads(_reminder, range(_REMINDERS))
    network, threads = from_onnx(model.data), torch.get_num_threads()
    torch.set_num_threads(1)  # sums, and so weights, would differ with the number of threads
    try:
        groups = [(share, own), (1 - share, reminders)]
        fit(network, groups, steps, rate, seed, lambda step, loss: advance((step + 1) / steps))
        planes = cut_batch(2 * (own[:_VARIANTS] + reminders), np.random.default_rng(seed))[0]
        return Model(to_onnx(network, planes, model.record), model.device, model.name)
    finally:
        torch.set_num_threads(threads)


def _reminder(number: int) -> Example:
    return simulated_example(2 * 10**6 + number)


def _variant(lesson: Lesson, rng: np.random.Generator) -> Example:
    """Return a variant of a part of the image that holds an object."""
    scene, kind, labels, width = lesson
    pixel = width / BEST_WIDTH[kind]
    side = min(_PATCH_VOXELS ** (1 / 3 if len(labels) > 1 else 1 / 2), 512) * pixel
    extent = np.minimum(np.ceil(side / np.array(scene.spacing)).astype(int), scene.shape)
    focus = np.unravel_index(rng.choice(np.flatnonzero(labels > 0)), labels.shape)
    start = (focus - extent // 2).clip(0, scene.shape - extent)
    window = tuple(map(slice, start, start + extent))
    part = scene.part(window)
    shape = np.minimum(part.shape, part.grid(pixel / 1.4)).tolist()
    z, _, x = np.multiply(part.spacing, part.shape) / shape
    channels = {role: resample(image, shape) for role, image in part.channels.items()}
    widths = (0.75 * BEST_WIDTH[kind], 1.25 * BEST_WIDTH[kind])
    return make_variant(channels, {kind: nearest(labels[window], shape)}, z / x, widths, rng)
