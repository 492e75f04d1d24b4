"""Refit the weights of `quality`. Run it whenever the built-in model changes.

    python training/fit_quality.py DATA_FOLDER src/cellweave/quality/estimate/weights.npz

DATA_FOLDER is the one that train.py takes. No file named test_* is opened. Afterwards each kind of image is
scored by weights that were fitted without it, and those figures are printed.
"""

import argparse

import numpy as np
import pandas as pd
import torch
from quality_data import examples as make_examples
from scipy.optimize import nnls
from torch import nn
from torch.nn import functional

from cellweave.models.builtin.model import load_model
from cellweave.quality.estimate.confidence import revise_confidence
from cellweave.quality.estimate.score import FAULTS, estimate
from cellweave.quality.estimate.verdict import verdict_of
from cellweave.quality.reference import THRESHOLDS

HIDDEN, PANEL, STEPS, BATCH, DECAY = 32, 4, 2500, 512, 0.4
FOLDS = 3
OUTPUTS = len(THRESHOLDS) + len(FAULTS)


def loss_of(outputs, targets):
    iou, held, fault = targets.T
    logits, log_held, faults = outputs.split([len(THRESHOLDS), 1, len(FAULTS) - 1], 1)
    matches = (iou[:, None] > torch.tensor(THRESHOLDS)).float()
    return (
        functional.binary_cross_entropy_with_logits(logits, matches)
        + 0.3 * functional.binary_cross_entropy_with_logits(logits[:, 0], matches[:, 0])
        + 0.15 * functional.poisson_nll_loss(log_held[:, 0], held.clamp(max=12))
        + 0.15 * functional.cross_entropy(faults, fault.long())
    )


def importance(example):
    """Return each section's share of the fit. Images with many objects must not drown the rest."""
    weights = example.sections.weights
    factor = (1 if example.is_simulated else 1.5) * (2 if example.name == "default" else 1)
    return factor * weights / (weights.sum() + 10)


def fit_perceptrons(examples):
    """Return one perceptron that averages a panel of them, since each depends much on its random start."""
    features = torch.from_numpy(np.concatenate([one.sections.features.to_numpy("f4") for one in examples]))
    targets = torch.from_numpy(np.concatenate([one.targets for one in examples])).float()
    exact = torch.cat([torch.full((len(one.targets), 1), 1.0 * one.is_simulated) for one in examples])
    chances = torch.from_numpy(np.concatenate(list(map(importance, examples))))
    mean, spread = features.mean(0), features.std(0) + 1e-3
    inner = nn.Linear(len(mean), PANEL * HIDDEN)
    outer, bias = nn.Parameter(0.1 * torch.randn(PANEL, HIDDEN, OUTPUTS)), nn.Parameter(torch.zeros(OUTPUTS))
    # Simulated labels are exact, and people's are not. This takes up the difference, and is then left out.
    exactness = nn.Parameter(torch.zeros(OUTPUTS))
    groups = [{"params": [inner.weight, outer]}, {"params": [inner.bias, bias, exactness], "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=STEPS)
    for batch in torch.multinomial(chances, STEPS * BATCH, replacement=True).view(STEPS, BATCH):
        hidden = inner((features[batch] - mean) / spread).relu().view(BATCH, PANEL, HIDDEN).transpose(0, 1)
        outputs = hidden @ outer + bias + exact[batch] * exactness
        optimiser.zero_grad()
        loss_of(outputs.flatten(0, 1), targets[batch].repeat(PANEL, 1)).backward()
        optimiser.step()
        schedule.step()
    scaled = inner.weight / spread
    parts = {"inner": scaled.T, "offset": inner.bias - scaled @ mean, "outer": outer.flatten(0, 1) / PANEL}
    return {name: part.detach().numpy() for name, part in (parts | {"bias": bias}).items()}


def fit(examples):
    examples = [one for one in examples if len(one.targets)]
    signs = np.array([one.sections.signs_of_missed for one in examples])
    missed = np.array([one.missed for one in examples])
    scale = 1 / (5 + signs.sum(axis=1) + [one.sections.weights.sum() for one in examples])
    return fit_perceptrons(examples) | {"missed": nnls(signs * scale[:, None], missed * scale)[0]}


def left_out(examples):
    """Yield each example with weights that were fitted without any image of its kind."""
    groups = list(dict.fromkeys(one.group for one in examples))
    for fold in range(FOLDS):
        weights = fit([one for one in examples if one.group not in groups[fold::FOLDS]])
        yield from ((one, weights) for one in examples if one.group in groups[fold::FOLDS])


def check_quality(pairs):
    rows = []
    for one, weights in pairs:
        scored = estimate(one.sections, weights)
        rows.append(
            vars(one)
            | vars(one.accuracy)
            | {"quality": scored.score, "verdict": verdict_of(scored.ap50, one.certainty)}
        )
    for (is_simulated, name), part in pd.DataFrame(rows).groupby(["is_simulated", "name"]):
        if name == "true":  # their accuracy is always 1
            continue
        is_good = part.verdict == "good"
        print(
            f"{'simulated' if is_simulated else 'real':10}{name:17}"
            f"Spearman {part.quality.corr(part.mean_ap, method='spearman'):.2f}  "
            f"error {(part.quality - part.mean_ap).abs().mean():.3f}  called good: "
            f"{is_good[part.ap50 < 0.4].sum()} of {(part.ap50 < 0.4).sum()} with AP50 under 0.4, "
            f"{is_good[part.ap50 >= 0.8].sum()} of {(part.ap50 >= 0.8).sum()} with 0.8 or more"
        )


def check_confidence(pairs):
    parts = []
    for one, weights in pairs:
        if one.name == "default" and len(one.targets):
            ids, first = np.unique(one.sections.labels, return_index=True)
            revised = revise_confidence(one.confidence[1:], one.sections, weights)[ids - 1]
            columns = {"own": one.confidence[ids], "revised": revised, "right": one.targets[first, 0] > 0.5}
            parts.append(pd.DataFrame(columns).assign(group=one.group))
    kinds = [kind for _, kind in pd.concat(parts).groupby("group") if 5 <= kind.right.sum() <= len(kind) - 5]
    for name in ("own", "revised"):
        auc = np.median(
            [
                np.greater.outer(*(kind[name][kind.right == side].to_numpy() for side in (1, 0))).mean()
                for kind in kinds
            ]
        )
        gaps = [
            np.bincount((kind[name] * 9.999).astype(int), kind[name] - kind.right) / len(kind)
            for kind in kinds
        ]
        error = np.median([np.abs(gap).sum() for gap in gaps])
        print(f"{name} confidence: median AUC {auc:.3f}, median calibration error {error:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("out")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    made = list(make_examples(options.data, load_model(), options.seed))
    torch.manual_seed(options.seed)
    np.savez_compressed(options.out, **fit(made))
    pairs = list(left_out(made))
    check_quality(pairs)
    check_confidence(pairs)


if __name__ == "__main__":
    main()
