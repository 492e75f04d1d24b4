"""Refit the estimators of `quality`.

    python training/fit_quality.py DATA_FOLDER src/cellweave/quality/estimate/judges.npz

DATA_FOLDER is the one that train.py takes. No file named test_* is opened. The built-in model
supplies some of the mistakes to learn from, but never a right answer.
"""

import argparse

import numpy as np
import torch
from quality_data import LEVELS, all_examples
from torch import nn
from torch.nn import functional

from cellweave.models.builtin.model import load_model
from cellweave.quality.reference import THRESHOLDS

BATCH = 256


class Estimator(nn.ModuleList):
    """The layers that `cellweave.quality.score` runs."""

    def __init__(self, ray_features, site_features, width, outputs):
        sides = [(ray_features, width), (width, width), (width + site_features, 96), (96, 64), (64, outputs)]
        super().__init__(nn.Linear(*pair) for pair in sides)

    def forward(self, rays, sites):
        pooled = self[1](self[0](rays).relu()).relu().mean(dim=1)
        return self[4](self[3](self[2](torch.cat([pooled, sites], 1)).relu()).relu())


def object_loss(verdicts, targets):
    iou, held, fault = targets.T
    logits, log_held, fault_logits = verdicts.split([len(THRESHOLDS), 1, 4], 1)
    matches = (iou[:, None] > torch.tensor(THRESHOLDS)).float()
    return (
        functional.binary_cross_entropy_with_logits(logits, matches)
        + 0.1 * functional.poisson_nll_loss(log_held[:, 0], held.clamp(max=12))
        + 0.25 * functional.cross_entropy(fault_logits, fault.long())
    )


def probe_loss(verdicts, targets):
    return functional.poisson_nll_loss(verdicts, targets)


def fit(rows, width, outputs, loss_of, epochs, start):
    rays, sites, targets = (torch.from_numpy(np.concatenate(part)) for part in zip(*rows, strict=True))
    sites, targets = sites.float(), targets.float()
    estimator = Estimator(rays.shape[-1], sites.shape[-1], width, outputs)
    if start:
        estimator.load_state_dict(start)
    optimiser = torch.optim.AdamW(estimator.parameters(), weight_decay=0.03, fused=True)
    batches = len(rays) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3 if start else 6e-3, epochs * batches, pct_start=0.1
    )
    for epoch in range(epochs):
        total = 0
        for batch in torch.randperm(len(rays))[: batches * BATCH].view(batches, BATCH):
            loss = loss_of(estimator(rays[batch].float().mul_(1 / LEVELS), sites[batch]), targets[batch])
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(estimator.parameters(), 1)
            optimiser.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1} of {epochs} on {len(rays):,} sites: loss {total / batches:.4f}", flush=True)
    return estimator


def fit_estimators(examples, epochs, out, start=None):
    earlier = {"objects": {}, "probes": {}}
    for key, values in (dict(np.load(start)) if start else {}).items():
        estimator, name = key.split(".", 1)
        earlier[estimator][name] = torch.from_numpy(values)
    torch.manual_seed(0)
    objects, probes = zip(*examples, strict=True)
    estimators = {
        "objects": fit(objects, 96, len(THRESHOLDS) + 5, object_loss, epochs, earlier["objects"]),
        "probes": fit(filter(None, probes), 64, 1, probe_loss, epochs // 2, earlier["probes"]),
    }
    np.savez_compressed(
        out, **{name: w.half().numpy() for name, w in nn.ModuleDict(estimators).state_dict().items()}
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("out")
    parser.add_argument("--specimens", type=int, default=1000)
    parser.add_argument("--epochs", type=int, default=16)
    parser.add_argument("--start", help="earlier estimators to go on from")
    options = parser.parse_args()
    model = load_model()
    examples = [row for seed in range(options.specimens) for row in all_examples(options.data, model, seed)]
    fit_estimators(examples, options.epochs, options.out, options.start)


if __name__ == "__main__":
    main()
