"""Rebuild the built-in model.

    python training/train.py DATA_FOLDER src/cellweave/models/builtin.onnx

DATA_FOLDER holds stacks/embryo-nuclei, stacks/worm-membrane, planes/codex and planes/dsb2018, as
the model card describes. No file named test_* is opened.
"""

import argparse
from pathlib import Path

import data
import numpy as np
import torch
from judges import Case, fit_judges

from cellweave.learning.batches import cut_batch
from cellweave.learning.fit import fit
from cellweave.learning.network import Network
from cellweave.learning.saving import to_onnx
from cellweave.learning.simulated import simulated_example
from cellweave.models.model import Model

UNSEEN = 10**6  # added to the seeds of the judges' examples, which the network must not have met


def real_groups(folder, copies, seed, left_out):
    return [
        (share, list(source(folder, copies, np.random.default_rng([seed, number]))))
        for number, (source, share) in enumerate(data.REAL.items())
        if source.__name__ not in left_out
    ]


def train_network(options):
    torch.manual_seed(options.seed)
    real = real_groups(options.data, 12, options.seed, options.leave_out)
    simulated = [simulated_example(options.seed * options.specimens + i) for i in range(options.specimens)]
    network = Network()

    def report(step, loss):
        if step % 1000 == 0:
            print(f"step {step}: loss {loss:.3f}", flush=True)

    fit(network, [(0.72, simulated), *real], options.steps, 3e-3, options.seed, report)
    return network


def judged_examples(options):
    """Return simulated and real examples."""
    simulated = [simulated_example(UNSEEN + options.seed + i) for i in range(options.specimens // 4)]
    groups = real_groups(options.data, 4, UNSEEN + options.seed, options.leave_out)
    return simulated, [example for _, group in groups for example in group[:60]]


def finish_model(network, simulated, real, seed):
    """Quantise the network, fit its judges, and return the model file."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    examples = simulated + real
    planes = cut_batch([examples[i] for i in rng.integers(len(examples), size=96)], rng)[0]
    model = Model(to_onnx(network, planes, {}))
    # The judges only ever see images at a fitting scale. Real ones are few, and hold the faults that matter.
    cases = [
        Case(model, example, kind, weight, rng)
        for weight, group in ((1, simulated), (3, real))
        for example in group
        for kind, truth in example.truth.items()
        if not (truth.width < 10 or truth.width > 30)
    ]
    fit_judges(model, cases, rng)
    return to_onnx(network, planes, model.record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=56000)
    parser.add_argument("--specimens", type=int, default=900)
    parser.add_argument("--leave-out", nargs="*", default=[], choices=[f.__name__ for f in data.REAL])
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # sums, and so weights, would differ with the number of threads
    trained = train_network(arguments)
    arguments.out.write_bytes(finish_model(trained, *judged_examples(arguments), arguments.seed))
