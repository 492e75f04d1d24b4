"""Fitting the two classifiers: whether touching basins are one object, and whether an object is right."""

import numpy as np
import torch
from torch import nn

from cellweave.labels.grouping import group_labels
from cellweave.labels.pairs import overlaps
from cellweave.models.builtin.joining import JOIN_LEVELS, find_candidates, join, survey
from cellweave.models.builtin.layout import kinds_shown
from cellweave.models.builtin.maps import predict, predict_planes, view_axes

MOST_ROWS = 80  # from one volume, so that those with many small objects don't drown the rest


def cases(model, example, weight, rng):
    """Yield a case for each kind of object that a random part of an example shows."""
    roles, depth = example.choices[rng.integers(len(example.choices))], example.shape[0]
    images, kinds = {role: example.image[role] for role in roles}, kinds_shown(roles)[::-1]
    # The scale is found from single looks at some planes.
    planes = np.unique(rng.integers(depth, size=4))
    if depth > 1 or rng.random() < 0.4:
        for kind, maps in predict_planes(model, images, kinds, planes).items():
            if kind in example.truth:
                truth = example.truth[kind].labels[planes].astype(np.uint32)
                truth += (truth > 0) * (np.arange(len(planes), dtype=np.uint32) * truth.max())[:, None, None]
                yield Case(*survey(maps, kind, 1, True), truth, weight / 2)
    length = depth if rng.random() < 0.92 else min(int(rng.integers(2, 12)), depth)
    window = slice(start := rng.integers(depth - length + 1), start + length)
    axes, nuclei = view_axes((length, *example.shape[1:])), None
    for kind, maps in predict(model, {role: images[role][window] for role in roles}, kinds, axes).items():
        seen = maps, kind, len(set(axes)), length == 1
        if kind in example.truth:
            yield Case(*survey(*seen, nuclei), example.truth[kind].labels[window], weight)
        if kind != kinds[-1]:
            nuclei = find_candidates(model, *seen).kept()


class Case:
    """The basins that the network finds in part of an example, and how they overlap the truth."""

    def __init__(self, basins, evidence, truth, weight):
        self.evidence, self.weight = evidence, weight
        self.basin, self.true, self.shared = overlaps(basins, truth.astype(np.uint32))

    def best_matches(self, group):
        """Return the true label (or 0) that fills most of each group, and the best IoU with a true object."""
        keys, index = np.unique(np.stack([group[self.basin], self.true]), axis=1, return_inverse=True)
        shared = np.bincount(index.ravel(), self.shared)
        owner, best = np.zeros(len(group), int), np.zeros(len(group))
        order = np.argsort(shared)
        owner[keys[0, order]] = keys[1, order]
        union = np.bincount(keys[0], shared)[keys[0]] + np.bincount(keys[1], shared)[keys[1]] - shared
        np.maximum.at(best, keys[0], shared / union * (keys[1] > 0))
        return owner, best

    def join_rows(self, model, rng):
        """Return the pairs met while joining: by the model's classifier, or without one by the truth."""
        rows = []

        def score(pairs, contacts, group):
            features, owner = self.evidence.pair_features(pairs, contacts, group), self.best_matches(group)[0]
            same = owner[pairs[:, 0]] == owner[pairs[:, 1]]
            smaller = np.bincount(group, self.evidence.bodies[:, 0])[pairs].min(axis=1)
            # Crumbs hardly change the result, whichever way they go.
            weight = np.minimum(smaller ** (1 / self.evidence.dimensions) / 8, 1) * owner[pairs].any(axis=1)
            rows.append(np.column_stack([features, same, weight * self.weight]))
            return (
                model.join_probability(features)
                if "join" in model.record["judges"]
                else same * rng.uniform(0.5, 1, len(same))
            )

        group_labels(
            self.evidence.bodies[:, 0], self.evidence.pairs, self.evidence.contacts, score, JOIN_LEVELS
        )
        return rng.permutation(np.concatenate(rows))[: 6 * MOST_ROWS]

    def right_rows(self, model, rng):
        group, features = join(model, self.evidence)
        rows = np.column_stack(
            [features, self.best_matches(group)[1] > 0.5, np.full(len(group), self.weight)]
        )
        return rng.permutation(rows[np.unique(group[1:])])[:MOST_ROWS]


def fit_classifiers(model, cases, rng):
    """Put fitted classifiers into the model's record."""
    classifiers = model.record["judges"] = {}
    first = [case.join_rows(model, rng) for case in cases[::2]]
    classifiers["join"] = fit_perceptron(first, 2500)
    classifiers["join"] = fit_panel(first[::2] + [case.join_rows(model, rng) for case in cases], 6000)
    classifiers["right"] = fit_panel([case.right_rows(model, rng) for case in cases], 4000)


def fit_panel(tables, steps, size=3):
    """Return one perceptron that averages several, each of which depends much on its random start."""
    inner, offset, outer, bias = zip(*(fit_perceptron(tables, steps) for _ in range(size)), strict=True)
    parts = np.hstack(inner), np.hstack(offset), np.hstack(outer) / size, np.mean(bias)
    return [part.round(5).tolist() for part in parts]


def fit_perceptron(tables, steps):
    """Return the weights of a perceptron for rows of features, answer and weight."""
    rows = torch.from_numpy(np.concatenate(tables)).float()
    features, answers, weights = rows[:, :-2], rows[:, -2], rows[:, -1]
    mean, spread = features.mean(0), features.std(0) + 1e-3
    inner, outer = nn.Linear(len(mean), 32), nn.Linear(32, 1)
    optimiser = torch.optim.AdamW([*inner.parameters(), *outer.parameters()], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(rows), (512,))
        logits = outer(inner((features[batch] - mean) / spread).relu())[:, 0]
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, answers[batch], weights[batch]).backward()
        optimiser.step()
        schedule.step()
    scaled = inner.weight / spread
    parts = scaled.T, inner.bias - scaled @ mean, outer.weight[0], outer.bias[0]
    return [part.detach().double().numpy() for part in parts]
