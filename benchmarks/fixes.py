"""How right the edits of review are on real mistakes, when the reference plays the user.

    python benchmarks/fixes.py DATA/suite.csv SCRATCH [fixes] [adds] [tracings] [splits] [--watershed]

With --watershed, the labels are another tool's, on the 2D images of nuclei. Only those are offered fixes.
The scratch folder keeps each image's result for the next run, and gets a row for each trial.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from learning import Case
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import find_contours
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

import cellweave
from cellweave.correction.splitting import split_mask
from cellweave.errors import InputError
from cellweave.labels.counts import box_slices, boxes, sizes
from cellweave.labels.pairs import contacts, overlaps
from cellweave.review_app.session import browsing, drawing, editing
from cellweave.review_app.session.result import Reviewed

QUEUE, CLICKS = 30, 12


def fixes(result, labels, truth, rng):
    """The head of the queue. A merge is right if both objects lie mostly in one true one, and a split if its
    points are in two true objects that lie mostly in this one."""
    found, true, shared = overlaps(labels, truth)
    owner = {
        f: t for f, t, n in zip(found, true, shared, strict=True) if t and 2 * n > shared[found == f].sum()
    }
    holder = {
        t: f for f, t, n in zip(found, true, shared, strict=True) if t and 2 * n > shared[true == t].sum()
    }
    for label in browsing.queue(result, 0, None)[0]["label"][:QUEUE].tolist():
        if label in found and (fix := editing.likely_fix(result, 0, label)):
            if fix.op == "merge":
                yield {"group": "merge", "right": owner.get(label, -1) == owner.get(fix.other)}
            else:
                first, second = truth[*np.transpose(fix.points)]
                yield {
                    "group": "split",
                    "right": first != second and holder.get(first) == holder.get(second) == label,
                }


def adds(result, labels, truth, rng):
    """One click at the deepest free voxel of true objects that lie mostly on background."""
    labels = np.asarray(cellweave.read_result(result.folder).objects)  # also those on unlabelled ground
    free = np.bincount(truth[labels == 0], minlength=truth.max() + 1)
    bounds = boxes(truth)
    for label in rng.permutation(np.flatnonzero((2 * free > sizes(truth))[1:]) + 1)[:CLICKS]:
        box = box_slices(bounds[label], 1)
        depth = depth_in((truth[box] == label) & (labels[box] == 0), result.spacing)
        point = np.unravel_index(depth.argmax(), depth.shape) + np.array([part.start for part in box])
        start = time.process_time()
        try:
            edit = drawing.add(result, 0, point.tolist())
        except InputError:
            edit = None
        seconds = time.process_time() - start
        right = bool(edit) and iou(edit, truth, label) > 0.5
        yield {"group": f"{2 + (len(truth) > 1)}D", "right": right, "refused": not edit, "seconds": seconds}


def tracings(result, labels, truth, rng):
    """True objects of stacks, traced as new ones in three XY slices, or in the middle slice of each view."""
    bounds = boxes(truth)
    for label in rng.permutation(np.flatnonzero(bounds[:, 3] - bounds[:, 0] > 4))[:CLICKS]:
        voxels = np.argwhere(truth == label)
        slices = [(0, at) for at in np.quantile(voxels[:, 0], [0.12, 0.5, 0.88]).astype(int)]
        views = list(enumerate(np.median(voxels, axis=0).astype(int)))
        covered = np.bincount(labels[*voxels.T]).argmax()
        for group, planes in (("three slices", slices), ("three views", views)) if label and covered else ():
            outlines = [
                (axis, np.insert(line - 1, axis, at, axis=1))
                for axis, at in planes
                for line in find_contours(np.pad(truth.take(at, axis) == label, 1), 0.5)
            ]
            overlap = iou(drawing.trace(result, 0, None, outlines), truth, label)
            yield {"group": group, "right": overlap > 0.5, "IoU": overlap}


def splits(result, labels, truth, rng):
    """True neighbours with a broad contact are joined, and split from a random inner point of each."""
    (pairs, faces), bounds = contacts(truth), boxes(truth)
    for pair in rng.permutation(
        pairs[faces.sum(axis=1) >= np.median(faces.sum(axis=1))] if len(pairs) else []
    )[:CLICKS]:
        box = box_slices(np.r_[bounds[pair, :3].min(axis=0), bounds[pair, 3:].max(axis=0)], 1)
        first, second = (truth[box] == label for label in pair)
        depths = [depth_in(cell, result.spacing) for cell in (first, second)]
        points = [rng.choice(np.argwhere(depth >= depth.max() / 2)).tolist() for depth in depths]
        for group, walls in (("with roles", result.walls(0, box)), ("without", None)):
            part = split_mask(first | second, points, result.spacing, walls)
            wrong = (part != second).sum() / (first | second).sum()
            yield {"group": group, "right": wrong < 0.1, "on the wrong side": wrong}


def watershed_nuclei(path):
    """The usual recipe for a 2D image, as another tool's labels: Otsu's threshold, cut by distance."""
    image = ndimage.gaussian_filter(cellweave.open_image(path).read(0)[0].astype(float), 1.5)
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(image > threshold_otsu(image)))
    seeds = ndimage.label(h_maxima(ndimage.gaussian_filter(depth, 1), 0.5), np.ones((3, 3)))[0]
    return watershed(-depth, seeds, mask=depth > 0)


def depth_in(mask, spacing):
    frame = [(side > 1,) * 2 for side in mask.shape]
    depth = ndimage.distance_transform_edt(np.pad(mask, np.array(frame, int)), spacing)
    return depth[tuple(slice(pad, pad + side) for (pad, _), side in zip(frame, mask.shape, strict=True))]


def iou(edit, truth, label):
    shared = (truth[*(np.argwhere(edit.part) + edit.corner).T] == label).sum()
    return shared / (edit.part.sum() + (truth == label).sum() - shared)


if __name__ == "__main__":
    listing, scratch = map(Path, sys.argv[1:3])
    names, by_watershed = [name for name in sys.argv[3:] if name != "--watershed"], "--watershed" in sys.argv
    rows, trials = [], {trial.__name__: trial for trial in (fixes, adds, tracings, splits)}
    for row in pd.read_csv(listing, keep_default_na=False, dtype=str).itertuples():
        if by_watershed and (row.roles != "nucleus=0" or not row.stem.count("planes/")):
            continue
        case, folder = Case(row, listing.parent), scratch / f"{row.kind}__{Path(row.stem).name}"
        if not folder.exists() and by_watershed:
            cellweave.measure(watershed_nuclei(case.image), case.image, out=folder, **case.options)
        elif not folder.exists():
            cellweave.segment(case.image, out=folder, **case.options)
        editing.warm_up(result := Reviewed(folder))
        labels = case.counted(np.asarray(cellweave.read_result(folder).objects))
        for name in names or trials:
            given = result, labels.astype(np.uint32), case.truth.astype(np.uint32), np.random.default_rng(0)
            rows += [{"trial": name, "kind": row.kind, **found} for found in trials[name](*given)]
        pd.DataFrame(rows).to_csv(scratch / "trials.csv", index=False)
    table = pd.DataFrame(rows).astype({"right": float})
    for keys in (["trial", "group", "kind"], ["trial", "group"]):
        groups = table.drop(columns={"kind"} - {*keys}).groupby(keys)
        print(groups.mean().assign(count=groups.size()).astype(float).round(3).to_string(na_rep=""))
    for column in table.filter(["seconds", "on the wrong side"]):
        print(table.groupby("group")[column].quantile([0.5, 0.95, 1]).dropna().round(3))
