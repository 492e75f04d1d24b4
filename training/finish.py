"""Turn a checkpoint of train.py into a model file: quantise the network, and fit its two classifiers.

python training/finish.py DATA_FOLDER CHECKPOINT src/cellweave/models/builtin/builtin.onnx
"""

import argparse
from pathlib import Path

import data
import numpy as np
import torch
from classifiers import cases, fit_classifiers

from cellweave.learning.batches import cut_batch
from cellweave.learning.examples import Example, Truth
from cellweave.learning.network import Network
from cellweave.learning.saving import to_onnx
from cellweave.models.builtin.model import Model, load_model
from cellweave.models.contrast import from_bytes, to_bytes
from cellweave.resample import nearest, resample
from cellweave.simulate.fields import log_uniform
from cellweave.threads import in_threads

UNSEEN = 10**6  # in the seeds of the classifiers' examples, which the network must not have met


def example(source, rng):
    """Return a new example. Some are at a wrong scale, so that confidence can tell which scale is right."""
    made = source.make(rng)
    if rng.random() < 0.8:
        return made
    zoom = log_uniform(0.12, 0.6, rng) if rng.random() < 0.5 else log_uniform(1.5, 5, rng)
    window = tuple(slice(int((160 if source.flat else 96) / zoom) + 1) for _ in made.shape)
    image = {role: from_bytes(levels[window]) for role, levels in made.image.items()}
    shape = [max(round(side * zoom), 1) if side > 1 else 1 for side in next(iter(image.values())).shape]
    return Example(
        {role: to_bytes(resample(light, shape)) for role, light in image.items()},
        {kind: Truth(nearest(truth.labels[window], shape)) for kind, truth in made.truth.items()},
        made.choices,
    )


def finish(options):
    torch.manual_seed(options.seed)
    rng, network = np.random.default_rng([UNSEEN, options.seed]), Network()
    network.load_state_dict(torch.load(options.checkpoint)["weights"])
    sources = data.SIMULATED + data.real_sources(options.data, options.leave_out)
    planes = cut_batch([source.make(rng) for source in sources for _ in range(int(source.share))], rng)[0]
    # The nuclei that guide cells are found with the present model's classifiers.
    model = Model(to_onnx(network, planes, load_model().record))

    def make_cases(job):
        source, own = job
        # 2D examples are cheap, so there are more of them, and each counts less.
        return list(cases(model, example(source, own), 0.5 if source.flat else 1, own))

    jobs = [s for s in sources for _ in range(int(np.ceil(s.share * (1 + 2 * s.flat) * options.cases / 100)))]
    found = in_threads(make_cases, zip(jobs, rng.spawn(len(jobs)), strict=True))
    fit_classifiers(model, [case for part in found for case in part], rng)
    options.out.write_bytes(to_onnx(network, planes, model.record))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("data", "checkpoint", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cases", type=int, default=1000, help="about half the number of examples")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--leave-out", nargs="*", default=[], choices=data.NAMES)
    torch.set_num_threads(1)
    finish(parser.parse_args())
