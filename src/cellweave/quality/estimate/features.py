"""How the cross-sections of some labels compare with a survey's evidence."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellweave.labels.counts import renumber
from cellweave.labels.pairs import overlaps
from cellweave.lazy import Volume
from cellweave.objects import Objects
from cellweave.quality.estimate.survey import FIELDS, Planes, Survey, Windows

_NEIGHBOURS, _APART = 3, 0.2  # planes that are read to each side of a window, and their distance in widths
_ACROSS_OUTLINE = (-0.2, -0.06, 0, 0.06, 0.2)  # where the fields are read, in widths; outside is positive
_STAINS = ("body", "wall")
_SHARPNESS = ("step", "seam", "on ridge", "near ridge", "on edge", "on rim", "unsupported")
_POOLED = (
    *("agreement", "confidence", "mean doubt", "best mismatch", "holds more", "shared with others"),
    *("step", "on ridge", "on edge", "unsupported"),
)


@dataclass(frozen=True)
class Sections:
    """A row for each cross-section of a labelled object."""

    labels: np.ndarray  # the object's id
    weights: np.ndarray  # how many objects the section stands for
    areas: np.ndarray  # as shares of the windows
    features: pd.DataFrame
    unlabelled: np.ndarray
    """How many sure and how many doubtful objects the network sees where there is no label."""

    @property
    def signs_of_missed(self) -> np.ndarray:
        """What the number of missed objects grows with: `unlabelled`, and the doubt about the labels."""
        signs = np.append(self.unlabelled, self.weights @ (1 - self.features["confidence"].to_numpy()))
        is_flat = self.features["is flat"].any()
        return np.append(signs * is_flat, signs * (not is_flat))


def sections_of(labels: Volume, survey: Survey) -> Sections:
    """Read the labels in a survey's windows, and describe each object that is centred in one."""
    parts = [_sections(labels, planes, survey) for planes in survey.planes]
    weights = np.concatenate([part.weights for part in parts])
    features = pd.concat([part.features for part in parts], ignore_index=True)
    # What holds for most objects of an image says something about each.
    for name in _POOLED:
        features[f"usual {name}"] = features[name].to_numpy() @ weights / max(weights.sum(), 1e-9)
    unlabelled = np.sum([part.unlabelled for part in parts], axis=0)
    ids = np.concatenate([part.labels for part in parts])
    areas = np.concatenate([part.areas for part in parts]) / len(parts)
    return Sections(ids, weights, areas, features, unlabelled)


def outline_profile(survey: Survey) -> dict[str, float]:
    """Return how the stains and the maps run across the outlines that the network itself sees in XY."""
    planes = survey.planes[0]
    look = planes.looks[(len(planes.looks) - 1) // 2]
    area = np.bincount(look.labels.ravel(), minlength=len(look.confidence))[1:]
    columns = _outlines(look.labels, np.maximum(area, 1), planes.fields, _width_in(planes.windows, survey))
    weights = area * look.confidence[1:]
    return {name: float(values @ weights / max(weights.sum(), 1)) for name, values in columns.items()}


def _width_in(windows: Windows, survey: Survey) -> np.ndarray:
    """Return the objects' width in the windows' rows and in their columns."""
    steps = np.multiply(survey.spacing, [span.step for span in windows.regions[0]])
    return np.delete(survey.width / steps, windows.axis)


def _sections(labels: Volume, planes: Planes, survey: Survey) -> Sections:
    windows, is_flat = planes.windows, labels.shape[0] == 1
    voxels, width = survey.width / np.array(survey.spacing), _width_in(windows, survey)
    usual_area = np.pi / 4 * width.prod()
    cut, ids, share, thickness = _read(labels, windows, voxels[windows.axis])
    area, weights = _counted(cut, len(ids) + 1, windows)
    area, weights = area[1:], weights[1:] * (1 if is_flat else share / thickness)
    columns = {
        "size": np.log(area / usual_area).clip(-4, 2),
        "smallness": np.exp(-4 * area / usual_area),
        "share of volume": 0 if is_flat else np.log(share / thickness),
        "pixel": 10 / max(voxels[2], 8),
        "z step": 0 if is_flat else min(4 / voxels[0], 2),
        "is flat": is_flat,
        "is side view": windows.axis > 0,
        "is cell": survey.kind == "cells",
        **_agreement(cut, area, planes.looks),
        **_outlines(cut, area, planes.fields, width),
    }
    unlabelled = np.mean([_unlabelled(cut, look, windows, usual_area) for look in planes.looks], axis=0)
    is_counted = weights > 0
    features = pd.DataFrame(columns, dtype=np.float32)[is_counted]
    return Sections(ids[is_counted], weights[is_counted], area[is_counted] / cut.size, features, unlabelled)


def _read(labels: Volume, windows: Windows, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return the windows' sections as labels 1..N, with the id and the share of each one's object.

    The share is of the object's area in some parallel planes, whose distance in widths comes last.
    """
    axis, step = windows.axis, max(round(_APART * width), 1)
    reach, cuts, ids, shares, count = max(round(_NEIGHBOURS * _APART * width / step), 1), [], [], [], 0
    for region in windows.regions:
        at = region[axis].start
        before = min(reach, at // step)
        nearby = slice(at - before * step, at + reach * step + 1, step)
        slab, old = renumber(np.ascontiguousarray(labels[*region[:axis], nearby, *region[axis + 1 :]]))
        plane, used = renumber(slab.take(before, axis))
        cuts.append(np.where(plane > 0, plane + np.uint32(count), np.uint32(0)))
        ids.append(old[used - 1])
        shares.append(np.bincount(plane.ravel())[1:] / np.bincount(slab.ravel())[used])
        count += len(used)
    return np.stack(cuts), np.concatenate(ids), np.concatenate(shares), step / width


def _counted(cut: np.ndarray, count: int, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's area, and its window's weight if it is centred in the core, or else 0."""
    places = np.nonzero(cut)
    own = cut[places]
    area = np.bincount(own, minlength=count)
    centres = np.column_stack([np.bincount(own, at, count) for at in places]) / np.maximum(area, 1)[:, None]
    window = centres[:, 0].round().astype(int)
    start, stop = windows.cores[window].transpose(1, 0, 2)
    is_inside = ((centres[:, 1:] + 0.5 >= start) & (centres[:, 1:] + 0.5 < stop)).all(axis=1)
    return area, windows.weights[window] * is_inside * (area > 0)


def _agreement(cut: np.ndarray, area: np.ndarray, looks: list[Objects]) -> dict[str, np.ndarray]:
    """Compare each section with the candidate that matches it best, at each scale."""
    iou, confidence, held, shared_out = np.zeros((4, len(looks), len(area) + 1))
    for number, look in enumerate(looks):
        own, seen, shared = overlaps(cut, look.labels)
        seen_area = np.bincount(seen, shared)
        labelled = np.bincount(seen, shared * (own > 0))
        own, seen, shared = (values[(own > 0) & (seen > 0)] for values in (own, seen, shared))
        ratio = shared / (area[own - 1] + seen_area[seen] - shared)
        order = np.argsort(ratio, kind="stable")  # the last, and so the best, match stays
        iou[number, own[order]] = ratio[order]
        confidence[number, own[order]] = look.confidence[seen[order]]
        shared_out[number, own[order]] = ((labelled[seen] - shared) / seen_area[seen])[order]
        held[number] = np.bincount(own, look.confidence[seen] * (2 * shared > seen_area[seen]), len(area) + 1)
    support = confidence * np.clip(5 * iou - 2, 0, 1)
    columns = {
        **{f"overlap {number}": values for number, values in enumerate(iou)},
        **{f"support {number}": values for number, values in enumerate(support)},
        "agreement": iou.mean(axis=0),
        "best mismatch": np.log(1.03 - iou.max(axis=0)),
        "mismatch": np.log(1.03 - iou).mean(axis=0),
        "best support": support.max(axis=0),
        "confidence": confidence.mean(axis=0),
        "uncertainty": np.log(1.01 - support).mean(axis=0),
        "contradiction": (confidence - support).mean(axis=0),
        "holds more": np.log(np.maximum(held, 1)).mean(axis=0),
        "shared with others": shared_out.mean(axis=0),
    }
    return {name: values[1:] for name, values in columns.items()}


def _outlines(
    cut: np.ndarray, area: np.ndarray, fields: np.ndarray, width: np.ndarray
) -> dict[str, np.ndarray]:
    """Average the fields within each section, and at some distances across its outline."""
    count, values = len(area) + 1, fields.reshape(-1, len(FIELDS))
    faces, touching, at_border = np.zeros((3, count))
    profile = np.zeros((len(_ACROSS_OUTLINE), len(FIELDS), count))
    sharpness = np.zeros((len(_SHARPNESS), count))
    for axis, pixels, other in ((1, width[0], width[1]), (2, width[1], width[0])):
        at_border += np.bincount(cut.take([0, -1], axis).ravel(), minlength=count) / other
        places = np.array(np.nonzero(np.diff(cut, axis=axis)))
        stride, face = (cut.shape[2] if axis == 1 else 1), places[axis]
        first = np.ravel_multi_index(tuple(places), cut.shape)
        before, after = cut.ravel()[first], cut.ravel()[first + stride]
        read = []
        for offset in _ACROSS_OUTLINE:
            at = (face + 0.5 + offset * pixels).clip(0, cut.shape[axis] - 1.001)
            low, fraction = first + (at.astype(int) - face) * stride, (at % 1)[:, None]
            read.append((1 - fraction) * values[low] + fraction * values[low + stride])
        signs = _signs_of_an_outline(read)
        for own, beyond, outwards in ((before, after, read), (after, before, read[::-1])):
            faces += np.bincount(own, minlength=count) / other
            sharpness += _sums(own, signs, count) / other
            touching += np.bincount(own, beyond > 0, count) / other
            profile += np.array([_sums(own, rows, count) for rows in outwards]) / other
    length = faces[1:] + 1e-6
    profile, means = profile[..., 1:] / length, _sums(cut.ravel(), values, count)[:, 1:] / area
    columns = {
        "roughness": np.log((length + at_border[1:]) / np.sqrt(area / width.prod())),
        "touching": touching[1:] / length,
        "cut off": at_border[1:] / (length + at_border[1:]),
        **dict(zip(_SHARPNESS, sharpness[:, 1:] / length, strict=True)),
    }
    squares = _sums(cut.ravel(), values[:, -len(_STAINS) :].astype(np.float32) ** 2, count)[:, 1:] / area
    spreads = dict(zip(_STAINS, np.sqrt(np.maximum(squares - means[-len(_STAINS) :] ** 2, 0)), strict=True))
    for name, mean, across in zip(FIELDS, means, profile.transpose(1, 0, 2), strict=True):
        columns[f"mean {name}"] = mean
        if name in _STAINS:  # only the shape of their profile says how sharp an outline is, and where
            columns[f"contrast of {name}"] = contrast = np.ptp([mean, *across], axis=0)
            columns[f"unevenness of {name}"] = np.log((spreads[name] + 0.01) / (contrast + 0.02))
            across = (across - mean) / (contrast + 0.02)
        columns |= {f"{name} at {offset}": row for offset, row in zip(_ACROSS_OUTLINE, across, strict=True)}
    return columns


def _signs_of_an_outline(read: list[np.ndarray]) -> np.ndarray:
    """Return `_SHARPNESS` at each face. Outlines that stray to both sides would average out in a profile."""
    inside, edge, _, _, body, wall = np.transpose(read, (2, 0, 1))
    step = np.abs(body[1] - body[3])
    beside = np.maximum(np.abs(body[0] - body[1]), np.abs(body[3] - body[4]))
    signs = [
        (step - beside / 2) / (step + beside + 0.02),
        (np.minimum(body[0], body[4]) - body[2]) / (np.ptp(body, axis=0) + 0.02),
        (wall[2] - np.maximum(wall[1], wall[3])) / (np.ptp(wall, axis=0) + 0.02),
        (wall[2] - np.maximum(wall[0], wall[4])) / (np.ptp(wall, axis=0) + 0.02),
        edge[2] - np.maximum(edge[1], edge[3]),
        np.abs(inside[1] - inside[3]),
        np.maximum(edge[2], np.abs(inside[0] - inside[4])) < 0.2,
    ]
    return np.column_stack(signs)


def _sums(labels: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    return np.array([np.bincount(labels, column, count) for column in rows.T])


def _unlabelled(cut: np.ndarray, look: Objects, windows: Windows, usual_area: float) -> np.ndarray:
    area, weights = _counted(look.labels, len(look.confidence), windows)
    free = np.bincount(look.labels[cut == 0], minlength=len(area)) / np.maximum(area, 1)
    weights = weights * (free > 0.6) * np.minimum(4 * area / usual_area, 1)
    return np.array([weights @ look.confidence, weights @ (1 - look.confidence)])
