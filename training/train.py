"""Train the built-in network, going on from CHECKPOINT if that exists.

    python training/train.py DATA_FOLDER CHECKPOINT [--start MODEL.onnx] [--workers N]

DATA_FOLDER holds the sets that data.py lists. finish.py turns a checkpoint into a model file.
"""

import argparse
import time
from pathlib import Path

import data
import numpy as np
import torch
from torch import multiprocessing

from cellweave.learning.fit import Trainer, rate_share
from cellweave.learning.network import Network
from cellweave.learning.saving import from_onnx
from cellweave.learning.sources import batches

SAVE_EVERY = 500  # steps


def work(worker, options, network, steps, seconds):
    """Update the shared weights without locks (Hogwild), so that no worker waits for a slower one."""
    torch.set_num_threads(1)
    trainer, losses = Trainer(network), []
    sources = data.SIMULATED + data.real_sources(options.data, options.leave_out)
    before = float(seconds[worker])
    for batch in batches(sources, np.random.default_rng([options.seed, worker, int(steps.sum())])):
        step = int(steps.sum())
        if step >= options.steps:
            break
        rate = options.rate * rate_share(step, options.steps, options.decay)
        losses.append(trainer.step(batch, rate * min(len(losses) / 50, 1)))
        steps[worker] += 1
        seconds[worker] = before + time.process_time()
        if worker == 0 and len(losses) % SAVE_EVERY == 0:
            save(options.checkpoint, network, steps, seconds)
            loss, hours = np.mean(losses[-SAVE_EVERY:]), seconds.sum() / 3600
            print(f"step {step}: loss {loss:.4f}, {hours:.2f} core-hours", flush=True)


def save(path, network, steps, seconds):
    state = {"weights": network.state_dict(), "steps": int(steps.sum()), "seconds": float(seconds.sum())}
    torch.save(state, partial := path.with_suffix(".partial"))
    partial.replace(path)


def train(options):
    torch.manual_seed(options.seed)
    network = from_onnx(options.start.read_bytes(), wide=True) if options.start else Network()
    steps, seconds = torch.zeros(2, options.workers, dtype=torch.float64).share_memory_()
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        network.load_state_dict(saved["weights"])
        steps[0], seconds[0] = saved["steps"], saved["seconds"]
    network.to(memory_format=torch.channels_last).share_memory()
    multiprocessing.spawn(work, (options, network, steps, seconds), options.workers)
    save(options.checkpoint, network, steps, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--start", type=Path, help="a model file to start from, instead of random weights")
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument(
        "--decay", type=float, default=0.7, help="the share of steps over which the rate falls"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--workers", type=int, default=1, help="with more than one, runs do not repeat exactly"
    )
    parser.add_argument("--leave-out", nargs="*", default=[], choices=[Path(name).name for name in data.REAL])
    train(parser.parse_args())
