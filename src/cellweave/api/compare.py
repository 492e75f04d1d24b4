"""`cellweave.compare`: several segmentations of one image, ranked."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.api.compare_candidates import Candidate, from_files, from_options
from cellweave.api.compare_ranking import headline_of, rank, reference_notes
from cellweave.errors import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.images import ImageLike, VoxelSizeLike, open_image, read_labels
from cellweave.io.readers.headers import Scene
from cellweave.io.store.output import check_folder, whole_folder, write_record
from cellweave.io.store.results import Folder
from cellweave.io.store.score_models import ScoreModelLike, read_score_model
from cellweave.io.store.tables import write_table
from cellweave.models.builtin.layout import ROLES
from cellweave.options import Numbers, parse_numbers
from cellweave.parallel.pool import Pool
from cellweave.pipeline.assess import Assessor
from cellweave.pipeline.channels import Channels, given_roles, role_names
from cellweave.pipeline.computed_stacks import with_noise
from cellweave.pipeline.guessing_roles import guess_roles
from cellweave.pipeline.inputs import choose_time_point, open_label_volumes
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.pipeline.scoring import GUESSED, count_objects, evaluator_for, scored_labels
from cellweave.progress import say, step
from cellweave.quality.reference import accuracy
from cellweave.report.comparison import write_comparison
from cellweave.stack import Stack
from cellweave.threads import limit_threads

FORMAT = 1
_RECORD = "comparison.json"


@dataclass(frozen=True)
class Comparison:
    """The ranking, best first, and each candidate's labels by its name: "cells", "nuclei" or both."""

    ranking: pd.DataFrame
    labels: dict[str, dict[str, np.ndarray]] = field(repr=False)
    noise: pd.DataFrame = field(repr=False)
    """A row for each candidate that was run, at each level of noise."""
    kind: str
    """What was scored: "cells" or "nuclei"."""
    headline: str
    """Which candidate is best, or that there is no telling."""
    notes: list[str]


def compare(
    image: ImageLike,
    labels: Sequence[ImageLike] | Mapping[str, ImageLike] | None = None,
    *,
    out: Folder | None = None,
    models: Iterable[str | os.PathLike[str]] | None = None,
    methods: Iterable[str] | None = None,
    variants: Iterable[str | Mapping[str, Any]] | None = None,
    noise: Numbers = None,
    reference: ImageLike | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    time: int | None = None,
    score_model: ScoreModelLike = "tissue",
    workers: int | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Rank segmentations of one image by their `quality` or, given a reference, by their accuracy.

    Parameters
    ----------
    image : path or array
    labels : list or mapping, optional
        Finished candidates: label volumes or result folders. A mapping names them.
    out : path, optional
        The folder for the report, the ranking and the labels of each run.
    models, methods, variants : lists, optional
        `segment` is run for each combination. A variant is more of its options, as a mapping or as
        "membrane=CD45 diameter=12". With no candidates at all, "maps" and "paper" are compared.
    noise : floats, optional
        Run again with noise whose sd is each of these shares of a channel's maximum.
    reference : path or array, optional
        True labels of the cells or, if only a nucleus channel is named, of the nuclei. The candidates
        are then ranked by their AP50.
    nucleus, membrane, cytoplasm : channel or channels, optional
        The channels by which all candidates are scored, and which runs use unless a variant says otherwise.
    voxel_size, axes, scene, time, score_model : optional
        As in `score`.

    Examples
    --------
    >>> candidates = {"cells": "labels.tif", "too small": "nuclei.tif"}
    >>> cellweave.compare("embryo.ome.tif", candidates, membrane="Ecad").ranking["candidate"].tolist()
    ['cells', 'too small']
    """
    stack = open_image(image, axes=axes, voxel_size=voxel_size, scene=scene)
    files = from_files(stack, labels)
    truth = {} if reference is None else open_label_volumes(stack, reference)
    opened = [volume for candidate in files for volume in candidate.volumes.values()] + list(truth.values())
    stack = choose_time_point(stack, opened, time)
    roles = given_roles(stack, nucleus, membrane, cytoplasm)
    runs = from_options(stack, roles, models, methods, variants, required=not files)
    levels = sorted(set(parse_numbers(noise, "--noise", 0.001, 1, "0.02,0.05,0.1")))
    if levels and not runs:
        raise InputError("--noise segments again, which finished labels cannot. Add --model or --method.")
    candidates = _by_name([*runs, *files])
    published = read_score_model(score_model)
    inputs = [volume.source.path for volume in (stack, *opened)]
    if out is not None:
        check_folder(Path(out), _RECORD, overwrite, inputs)
    with limit_threads(workers):
        found = {name: _labels(name, candidate, stack) for name, candidate in candidates.items()}
        roles = roles or _joint_roles(runs)
        used = roles or _best_roles(stack, [_objects(volumes) for volumes in found.values()])
        kinds = {scored_labels(volumes, used)[0] for volumes in found.values()}
        kind = "cells" if "cells" in kinds else "nuclei"
        true = read_labels(_objects(truth, kind).at(stack.time)) if truth else None
        with step("Looking at the image"):
            assessor = Assessor(NormalisedImage(stack, used), kind, Pool())
        evaluator = evaluator_for(stack, roles) if any(len(v) == 2 for v in found.values()) else None

        def score_row(name: str, volumes: Mapping[str, np.ndarray]) -> dict[str, Any]:
            objects = _objects(volumes, kind)
            assessed = assessor.assess(objects)
            estimate = assessed.quality
            row = {"candidate": name, "quality": estimate.score, "verdict": assessed.verdict}
            row |= count_objects(objects, stack.spacing)
            row |= {f"lost_{fault.replace(' ', '_')}": amount for fault, amount in estimate.lost.items()}
            if evaluator and len(volumes) == 2:
                row["published"] = published.score(evaluator.metrics(*volumes.values())).score
            if true is not None:
                measured = accuracy(true, objects)
                row |= {"ap50": measured.ap50, "mean_ap": measured.mean_ap}
            return row

        with step("Scoring"):
            rows = {name: score_row(name, volumes) for name, volumes in found.items()}
        noisy = []
        for name, level in product(
            [name for name in candidates if candidates[name].options], levels and [0, *levels]
        ):
            volumes = (
                _labels(f"{name}, noise {level:g}", candidates[name], with_noise(stack, level))
                if level
                else found[name]
            )
            kept = accuracy(_objects(found[name], kind), _objects(volumes, kind)).ap50
            noisy.append(
                {
                    "noise": level,
                    **(score_row(name, volumes) if level else rows[name]),
                    "ap50_with_clean": kept,
                }
            )
    ranking = rank(pd.DataFrame(rows.values()))
    ranked = {name: found[name] for name in ranking["candidate"]}
    notes = [] if roles else [GUESSED]
    if true is not None:
        notes += reference_notes(ranking, true, _objects(next(iter(ranked.values())), kind), kind)
    comparison = Comparison(ranking, ranked, pd.DataFrame(noisy), kind, headline_of(ranking, kind), notes)
    if out is not None:
        with step("Saving"), whole_folder(Path(out), _RECORD, overwrite) as folder:
            _save(folder, comparison, candidates, stack, used, true)
    return comparison


def _by_name(candidates: list[Candidate]) -> dict[str, Candidate]:
    names = [candidate.name for candidate in candidates]
    return {f"{c.name} ({i + 1})" if names.count(c.name) > 1 else c.name: c for i, c in enumerate(candidates)}


def _labels(title: str, candidate: Candidate, stack: Stack) -> dict[str, np.ndarray]:
    say(f"Candidate: {title}")
    return candidate.labels(stack)


def _objects[Labels](volumes: Mapping[str, Labels], kind: str = "cells") -> Labels:
    """Return the labels of one kind or, if there are no such, those that there are."""
    return volumes.get(kind, next(iter(volumes.values())))


def _joint_roles(runs: list[Candidate]) -> dict[str, list[int]]:
    """Every channel that any run uses, so that no run is scored by its own choice alone."""
    joint = {role: sorted({n for run in runs for n in run.options.get(role, [])}) for role in ROLES}
    return {role: numbers for role, numbers in joint.items() if numbers}


def _best_roles(stack: Stack, candidates: list[np.ndarray]) -> dict[str, list[int]]:
    """The channels that explain the best candidate."""
    with step("Choosing channels"):
        return max((guess_roles(stack, labels) for labels in candidates), key=lambda guess: guess[1])[0]


def _save(
    folder: Path,
    comparison: Comparison,
    candidates: Mapping[str, Candidate],
    stack: Stack,
    roles: dict[str, list[int]],
    reference: np.ndarray | None,
) -> None:
    for place, (name, volumes) in enumerate(comparison.labels.items(), 1):
        for kind, labels in volumes.items() if candidates[name].options else ():
            write_ome_tiff(folder / f"{place}-{kind}.ome.tif", labels, "ZYX", stack.voxel_size)
    write_table(folder / "ranking.csv", comparison.ranking)
    if len(comparison.noise):
        write_table(folder / "noise.csv", comparison.noise)
    objects = [_objects(volumes, comparison.kind) for volumes in comparison.labels.values()]
    words = [comparison.headline, *comparison.notes]
    write_comparison(
        folder / "report.html",
        stack,
        roles,
        comparison.kind,
        words,
        comparison.ranking,
        objects,
        reference,
        comparison.noise,
    )
    record = {
        "format": FORMAT,
        "image": stack.source.name,
        "channels": role_names(stack, roles),
        "kind": comparison.kind,
        "headline": comparison.headline,
        "ranking": json.loads(comparison.ranking.to_json(orient="records")),
        "files": sorted(entry.name for entry in folder.iterdir()),
    }
    write_record(folder / _RECORD, record)
