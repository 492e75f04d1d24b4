"""Train the built-in network, going on from CHECKPOINT if that exists.

    python training/train.py DATA_FOLDER CHECKPOINT [--device cuda] [--steps N | --minutes M] [--workers N]

DATA_FOLDER holds the sets that data.py lists. finish.py turns a checkpoint into a model file.
Planes are used as the workers deliver them, so two runs with one seed are alike but not identical.
"""

import argparse
import itertools
import os
import queue
import time
from pathlib import Path

import data
import numpy as np
import torch
from replay import Replay
from torch import multiprocessing

from cellweave.learning.fit import Trainer
from cellweave.learning.network import Network
from cellweave.learning.saving import from_onnx
from cellweave.learning.sources import batches
from cellweave.threads import limit_threads

SAVE_EVERY = 30  # seconds
WARM_UP = 200  # steps
PIXELS = {"cpu": (110_000, 30_000_000), "cuda": (1_500_000, 600_000_000)}
"""In a batch, and kept for replay of each size of plane. A kept pixel takes 44 bytes."""


def make_planes(options, seed, delivered):
    torch.set_num_threads(1)
    multiprocessing.set_sharing_strategy(
        "file_system"
    )  # the default makes the receiver wait for this process
    sources = data.SIMULATED + data.real_sources(options.data, options.leave_out)
    with limit_threads(1):
        for inputs, *maps in batches(sources, np.random.default_rng(seed)):
            delivered.put([torch.from_numpy(inputs), *(torch.from_numpy(part).half() for part in maps)])


class Planes:
    """What the workers have made so far, by the planes' side."""

    def __init__(self, options, step):
        context = multiprocessing.get_context("spawn")
        self.device, self.delivered, self.replays = options.device, context.Queue(64), {}
        for worker in range(options.workers):
            arguments = options, [options.seed, worker, step], self.delivered
            context.Process(target=make_planes, args=arguments, daemon=True).start()

    def collect(self, most, patience=0):
        for _ in range(most):
            try:
                batch = self.delivered.get(timeout=patience)
            except queue.Empty:
                if patience:
                    raise
                return
            if (side := batch[0].shape[-1]) not in self.replays:
                self.replays[side] = Replay(batch, PIXELS[self.device][1], self.device)
            self.replays[side].add(batch)


def stepper(trainer, replay, rate):
    """Return a function that learns from one batch. A GPU replays it as a graph, which spares it Python."""

    def step():
        return trainer.learn(*replay.draw(PIXELS[rate.device.type][0]), rate)

    if not rate.is_cuda:
        return step
    (stream := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # chooses the kernels, and sets up the optimisers
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        loss = step()
    return lambda: graph.replay() or loss


def fit(network, planes, options, state):
    trainer, rate = Trainer(network.to(options.device)), torch.zeros((), device=options.device)
    narrow, wide = (stepper(trainer, replay, rate) for _, replay in sorted(planes.replays.items()))
    copying = torch.cuda.Stream() if rate.is_cuda else None  # new planes arrive while the GPU learns
    saved, losses = time.monotonic(), []
    start = saved - state["seconds"]
    for own_steps, step in enumerate(itertools.cycle([narrow, narrow, narrow, wide]), 1):
        done = state["seconds"] / 60 / options.minutes if options.minutes else state["steps"] / options.steps
        if done >= 1 or time.monotonic() > saved + SAVE_EVERY:
            torch.save(
                {**state, "weights": network.state_dict()}, part := options.checkpoint.with_suffix(".part")
            )
            part.replace(options.checkpoint)
            made = sum(replay.added for replay in planes.replays.values())
            print(
                f"{done:.0%}: step {state['steps']}, loss {np.mean(losses or 0):.4f}, {made} planes",
                flush=True,
            )
            saved, losses = time.monotonic(), []
        if done >= 1:
            return
        rate.fill_(options.rate * min(own_steps / WARM_UP, 1, (1 - done) / options.decay))
        loss = step()
        with torch.cuda.stream(copying):
            planes.collect(6)
        losses.append(loss.item())
        state.update(steps=state["steps"] + 1, seconds=time.monotonic() - start)


def train(options):
    torch.manual_seed(options.seed)
    torch.backends.cudnn.benchmark = True
    network = from_onnx(options.start.read_bytes(), wide=True) if options.start else Network()
    state = {"steps": 0, "seconds": 0}
    if options.checkpoint.exists():
        state = torch.load(options.checkpoint, "cpu")
        network.load_state_dict(state.pop("weights"))
    planes = Planes(options, state["steps"])
    planes.collect(8 * options.workers, patience=600)
    fit(network, planes, options, state)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path)
parser.add_argument("checkpoint", type=Path)
parser.add_argument("--start", type=Path, help="a model file to start from, instead of random weights")
parser.add_argument("--device", choices=list(PIXELS), default="cpu")
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--minutes", type=float, help="train for this long, instead of for --steps")
parser.add_argument("--rate", type=float, default=3e-3)
parser.add_argument("--decay", type=float, default=0.8, help="the share of the run over which the rate falls")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument(
    "--workers", type=int, default=max(os.cpu_count() - 1, 1), help="processes that make planes"
)
parser.add_argument("--leave-out", nargs="*", default=[], choices=data.NAMES)

if __name__ == "__main__":
    train(parser.parse_args())
