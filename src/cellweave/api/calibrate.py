"""`cellweave.calibrate`: a model of the published score for one's own kind of image."""

import os
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from cellweave.composition.paper import MIN_SLICES
from cellweave.errors import InputError
from cellweave.io.images import ImageLike, VoxelSizeLike, open_image
from cellweave.io.readers.headers import Scene
from cellweave.io.store.score_models import check_model_output, write_score_model
from cellweave.models.builtin.layout import KINDS, kinds_shown
from cellweave.models.builtin.model import BUILTIN, Model, load_model
from cellweave.models.builtin.scale import find_scales
from cellweave.models.builtin.segmenting import find
from cellweave.models.surveying import survey_image
from cellweave.options import Numbers, parse_numbers
from cellweave.pipeline.channels import Channels, read_stained, resolve_roles
from cellweave.pipeline.computed_stacks import with_noise
from cellweave.pipeline.methods.mask_sources import NetworkMasks
from cellweave.pipeline.methods.paper import composer_of
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.pipeline.scoring import evaluator_for
from cellweave.progress import say, step
from cellweave.quality.estimate.score import quality
from cellweave.quality.published.score import FAILURE, ScoreModel, as_row, fit_model
from cellweave.stack import Stack
from cellweave.threads import limit_threads

NOISE = (1 / 60, 2 / 60, 3 / 60)
THRESHOLDS = [number / 10 for number in range(10)]  # the highest mostly fail, which anchors the model
_STRIDES = {"cells": (1, 1, 1), "nuclei": (1, 0, 0)}


def calibrate(
    images: ImageLike | list[ImageLike],
    *,
    out: str | os.PathLike[str] | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    models: Iterable[str | os.PathLike[str] | Model] | None = None,
    noise: Numbers = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> ScoreModel:
    """Fit a model of the published score to segmentations of images and of noisy copies of them.

    Each copy is segmented by each model with the default method, and with the paper's at ten thresholds.
    Every result is measured against the image without the noise.

    Parameters
    ----------
    images : path or array, or a list of them
        With a nucleus channel, and a membrane or cytoplasm channel. Of a series, the first time point counts.
    out : path, optional
        The JSON file to save the model in, for `score_model`.
    nucleus, membrane, cytoplasm, voxel_size, axes, scene : optional
        As in `segment`, for all the images.
    models : list of "builtin" or paths, optional
    noise : floats, optional
        The sds of the noise, as shares of each channel's maximum: 1/60, 2/60 and 3/60 by default.

    Examples
    --------
    >>> model = cellweave.calibrate("embryo.ome.tif", nucleus="DAPI", membrane="Ecad", noise=0.6)
    >>> cellweave.score("result", score_model=model).published["score"] > 0
    True
    """
    levels = parse_numbers(noise, "--noise", 0.001, 1, "0.02,0.05,0.1") or NOISE
    stacks = [
        open_image(image, axes=axes, voxel_size=voxel_size, scene=scene)
        for image in (images if isinstance(images, list | tuple) else [images])
    ]
    jobs = [(stack, resolve_roles(stack, nucleus, membrane, cytoplasm), stack.spacing) for stack in stacks]
    for stack, roles, _ in jobs:
        say(stack.describe())
        if len(kinds_shown(roles)) < 2:
            raise InputError(
                "The published score needs cells and nuclei. Give --nucleus, and --membrane or --cytoplasm."
            )
        if stack.shape[0] < MIN_SLICES:
            raise InputError(f"{stack.source.name} has fewer than {MIN_SLICES} z slices. Give 3D stacks.")
    if out is not None:
        check_model_output(Path(out), overwrite)
    networks = [load_model(model) for model in models or [BUILTIN]]
    with limit_threads(workers):
        runs = [run for stack, roles, _ in jobs for run in _runs(stack, roles, networks, [0, *levels])]
    rows, qualities = zip(*runs, strict=True)
    model, failed = fit_model(rows), sum(row is FAILURE for row in rows)
    # Principal components know nothing of good and bad, so they can come out in either direction.
    agreement = float(spearmanr([model.project(row)[0] for row in rows], qualities).statistic)
    say(f"Fitted to {len(rows)} segmentations, of which {failed} could not be scored.")
    say(f"The new score's rank correlation with `quality` is {agreement:.2f}.")
    if not agreement > 0:
        raise InputError(
            "The fitted score does not rank the better segmentations higher, so it is of no use. "
            "Give stronger --noise, such as 0.1,0.3,0.6, so that some of them fail."
        )
    if out is not None:
        origin = {
            "source": f"cellweave {version('cellweave')} calibrate",
            "images": [stack.source.name for stack in stacks],
            "noise": levels,
            "rows": len(rows),
            "failed_rows": failed,
            "rank_correlation_with_quality": agreement,
        }
        write_score_model(Path(out), model, origin)
    return model


def _runs(
    stack: Stack, roles: Mapping[str, list[int]], models: list[Model], levels: list[float]
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the metrics and the `quality` of each segmentation."""
    evaluator, clean = evaluator_for(stack, roles), read_stained(stack, roles)
    survey = survey_image(clean, "cells")

    def measure(cells: np.ndarray, nuclei: np.ndarray | None) -> tuple[np.ndarray, float]:
        assert nuclei is not None
        return as_row(evaluator.metrics(cells, nuclei)), quality(cells, survey).score

    for model in models:
        widths = {kind: scale.width for kind, scale in find_scales(model, clean, KINDS).items()}
        for level in levels:
            with step(f"Segmenting at noise {level:.3g}") as advance:
                image = NormalisedImage(with_noise(stack, level) if level else stack, roles)
                found = find(model, image.stained, widths)
                yield measure(found["cells"].labels, found["nuclei"].labels)
                composer = composer_of(NetworkMasks(model).masks(image, widths, _STRIDES, advance))
                for composed in map(composer.compose, THRESHOLDS):
                    yield measure(composed.cells, composed.nuclei)
