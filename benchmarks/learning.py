"""What the model learns from 20 reviewed objects, when the reference plays the user.

    python benchmarks/learning.py DATA_FOLDER/suite.csv [KIND ...]
    python benchmarks/learning.py DATA_FOLDER/suite.csv --labels | --adapt

Of each kind's images, the one with the most objects is reviewed, in the order of the queue. An object is
accepted if its IoU with a true one is 0.75 or more, deleted if it hardly meets any, and otherwise
replaced by the true objects in it. The reviewed objects are left out of the scores, before and after.

--labels trains on a few objects or slices of two stacks, and --adapt runs on three stacks.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import cellweave
from cellweave.api.train import STEPS
from cellweave.correction.queue import teaching_order
from cellweave.io.images import read_labels
from cellweave.labels.counts import renumber, sizes
from cellweave.learning.annotations import from_review
from cellweave.learning.teaching import teach
from cellweave.models.builtin.model import load_model
from cellweave.pipeline.channels import read_stained, recorded_roles
from cellweave.quality.reference import accuracy

REVIEWED, ACCEPTED, FEWEST_SCORED = 20, 0.75, 5
ADAPTED = "embryo-nuclei", "organoid-nuclei", "root-membrane"


class Case:
    def __init__(self, row, folder):
        self.name, self.partial, self.image = (
            row.stem,
            row.partial == "1",
            f"{folder / row.stem}.image.ome.tif",
        )
        self.options = dict(role.split("=") for role in row.roles.split())
        self.options["voxel_size"] = tuple(map(float, row.voxel_size.split())) or None
        self.truth = renumber(read_labels(cellweave.open_image(f"{folder / row.stem}.labels.ome.tif")))[0]

    def segment(self, **options):
        return cellweave.segment(self.image, **options, **self.options)

    def counted(self, labels):
        """Where the reference is partial, it says nothing of objects on unlabelled ground."""
        return labels * mostly_on(labels, self.truth > 0) if self.partial else labels

    def ap50(self, labels, answered, deleted):
        """Return the AP50 of all but the reviewed objects, or NaN if too few are left."""
        truth = self.truth * ~np.isin(self.truth, answered)
        if len(answered) and len(np.unique(truth)) <= FEWEST_SCORED:
            return np.nan
        reviewed = mostly_on(labels, np.isin(self.truth, answered) | (deleted > 0))
        return accuracy(truth, self.counted(labels) * ~reviewed).ap50


def mostly_on(labels, mask):
    return (2 * np.bincount(labels[mask], minlength=labels.max() + 1) > sizes(labels))[labels]


def review(case, result):
    """Return the confirmed and corrected objects, the deleted ones, and the true ids that those stand for."""
    found, truth, size = case.counted(result.objects), case.truth, sizes(case.truth)
    kept, deleted, answered = np.zeros_like(truth), np.zeros_like(found), []
    queue = result.table["label"].to_numpy()[teaching_order(result.table.assign(review=""))]
    for label in queue[np.isin(queue, found)][:REVIEWED]:
        own = found == label
        shared = np.bincount(truth[own], minlength=len(size))
        best = shared[1:].argmax() + 1
        ids = [one for one in np.flatnonzero(2 * shared > size) if one]
        if not ids and 4 * shared[best] > own.sum():
            ids = [best]
        if not ids:
            deleted[own] = label
        elif shared[best] / (own.sum() + size[best] - shared[best]) >= ACCEPTED:
            kept[own], ids = best, [best]
        else:
            kept = np.where(np.isin(truth, ids), truth, kept)
        answered += ids
    return kept, deleted * (kept == 0), answered


def annotations(result, kept, deleted):
    stack, details = result.attached.image, result.run["details"][0]
    widths = {kind: details[f"width_of_{kind}_um"] for kind in result.volumes}
    stained = read_stained(stack, recorded_roles(result.run))
    return list(from_review(stained, widths, result.kind, kept, deleted))


def measure(cases):
    """Yield a row for each image of one kind."""
    taught = max(cases, key=lambda case: case.truth.max())
    results = {case: case.segment() for case in cases}
    kept, deleted, answered = review(taught, results[taught])
    start = time.process_time()
    model = teach(load_model(), annotations(results[taught], kept, deleted), STEPS)
    seconds = time.process_time() - start
    print(model.outcome.sentence)
    for case, result in results.items():
        left_out = (answered, deleted) if case is taught else ([], 0)
        again = case.segment(model=model) if model.outcome.improved else result
        before, after = (case.ap50(one.objects, *left_out) for one in (result, again))
        row = {"image": Path(case.name).name, "taught": case is taught, "before": before, "after": after}
        yield row | {"new model": model.outcome.improved, "processor s": seconds}


def from_few_labels(kinds):
    ovule, embryo = kinds["ovule-nuclei"][0], kinds["embryo-nuclei"][1]
    chosen = np.random.default_rng(0).choice(ovule.truth.max(), 8, replace=False) + 1
    trials = {"8 nuclei": (ovule, np.isin(ovule.truth, chosen))}
    for axis, name in enumerate(("XY", "XZ")):
        drawn = np.zeros(embryo.truth.shape, bool)
        drawn.swapaxes(0, axis)[np.quantile(embryo.truth.nonzero()[axis], [0.2, 0.5, 0.8]).astype(int)] = True
        trials[f"3 {name} slices"] = embryo, drawn
    for name, (case, drawn) in trials.items():
        model = cellweave.train(case.image, nuclei=case.truth * drawn, **case.options)
        print(case.name, name, change(case, model=model), model.outcome.sentence, flush=True)


def change(case, **options):
    before, after = (accuracy(case.truth, case.segment(**given).objects) for given in ({}, options))
    return f"AP50 {before.ap50:.2f} to {after.ap50:.2f}, mAP {before.mean_ap:.2f} to {after.mean_ap:.2f}."


def from_reviews(kinds):
    rows = []
    for kind, cases in kinds.items():
        for row in measure(cases):
            rows.append({"kind": kind} | row)
            print(*(f"{x:.3f}" if isinstance(x, float) else x for x in rows[-1].values()), flush=True)
    table = pd.DataFrame(rows).dropna()
    print(table.groupby("kind", sort=False).mean(numeric_only=True).round(2).to_string())
    for name, part in {"all": table, "taught": table[table.taught], "other": table[~table.taught]}.items():
        errors = 1 - part.groupby("kind")[["before", "after"]].mean().mean()
        print(f"Errors on {name} images fall by {1 - errors['after'] / errors['before']:.0%}.")
    loss = table.before - table.after
    print(f"{(loss > 0.03).sum()} of {len(loss)} images lose more than 0.03; the most is {loss.max():.2f}.")


if __name__ == "__main__":
    listing, *wanted = sys.argv[1:]
    groups = pd.read_csv(listing, keep_default_na=False, dtype=str).groupby("kind", sort=False)
    kinds = {kind: [Case(row, Path(listing).parent) for row in rows.itertuples()] for kind, rows in groups}
    if wanted == ["--labels"]:
        from_few_labels(kinds)
    elif wanted == ["--adapt"]:
        for case in (kinds[kind][0] for kind in ADAPTED):
            print(case.name, change(case, adapt=True), flush=True)
    else:
        from_reviews({kind: kinds[kind] for kind in wanted or kinds})
