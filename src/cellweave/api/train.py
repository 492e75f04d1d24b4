"""`cellweave.train` and `--adapt`: fitting the model to a user's images."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from cellweave.errors import InputError, import_extra
from cellweave.io.images import ImageLike, VoxelSizeLike, open_image, open_labels, read_labels
from cellweave.io.store.output import check_file, write_file
from cellweave.labels.counts import renumber
from cellweave.learning.lessons import Lesson
from cellweave.models.builtin.layout import kinds_shown
from cellweave.models.builtin.model import BUILTIN, Model, load_model
from cellweave.pipeline.channels import Channels, read_stained, resolve_roles
from cellweave.pipeline.inputs import check_grid, time_points
from cellweave.progress import say, step
from cellweave.stack import Stack

_MOST_STEPS = 100_000


def train(
    image: ImageLike | list[ImageLike],
    *,
    cells: ImageLike | list[ImageLike] | None = None,
    nuclei: ImageLike | list[ImageLike] | None = None,
    out: str | os.PathLike[str] | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    model: str | os.PathLike[str] | Model = BUILTIN,
    steps: int = 1000,
    overwrite: bool = False,
) -> Model:
    """Fine-tune a model on labelled images, and return it for `segment`.

    Parameters
    ----------
    image : path or array, or a list of them
    cells, nuclei : path or array, or a list with one for each image
        Labels on the image's grid. Either the whole stack is labelled, or single slices that are not
        neighbours. In a labelled slice every object must have a label.
    out : path, optional
        The .onnx file to save the model in.
    nucleus, membrane, cytoplasm, voxel_size, axes, model : optional
        As in `segment`.

    Examples
    --------
    >>> model = cellweave.train("embryo.ome.tif", nuclei="nuclei.tif", nucleus="DAPI", steps=200)
    >>> result = cellweave.segment("second.ome.tif", nucleus="DAPI", model=model)
    """
    images = _listed(image)
    truths = {
        kind: _listed(given) for kind, given in (("cells", cells), ("nuclei", nuclei)) if given is not None
    }
    if not truths or any(len(labels) != len(images) for labels in truths.values()):
        raise InputError("Give the labels of every image, in the images' order, with --cells or --nuclei.")
    if not 1 <= steps <= _MOST_STEPS:
        raise InputError(f"--steps is {steps}. Give 1 to {_MOST_STEPS:,}.")
    if out is not None:
        check_file(Path(out), load_model, "cellweave model", overwrite)
    start, tuning = load_model(model), _learning("tuning", "Training")
    lessons: list[Lesson] = []
    for number, source in enumerate(images):
        stack = open_image(source, axes=axes, voxel_size=voxel_size)
        say(stack.describe())
        roles = resolve_roles(stack, nucleus, membrane, cytoplasm)
        for kind, labels in truths.items():
            lessons += _lessons(stack, roles, kind, open_labels(labels[number], image=stack))
    with step("Training") as advance:
        trained: Model = tuning.tune(start, lessons, steps, advance)
    if out is not None:
        write_file(Path(out), trained.data)
    return trained


def adapt_to(
    model: Model,
    stack: Stack,
    roles: Mapping[str, list[int]],
    given: Mapping[str, float | None],
    seconds: dict[str, float],
) -> tuple[Model, dict[str, Any]]:
    """Return the model after self-training on one volume, and what run.json records of the rounds."""
    adapting = _learning("adapting", "--adapt")
    with step("Adapting the model", seconds) as advance:
        adapted, (before, *rounds) = adapting.adapt(model, read_stained(stack, roles), given, advance)
    best = max(done.quality for done in (before, *rounds) if done.kept)
    if adapted is not model:
        say(f"Adapting raised the quality from {before.quality:.3f} to {best:.3f}.")
    else:
        cause = "no round raised the quality" if rounds else "too few objects are sure enough to learn from"
        say(f"The model stays as it was: {cause}.")
    return adapted, {"quality before": before.quality, "rounds": [vars(done) for done in rounds]}


def _learning(module: str, purpose: str) -> ModuleType:
    import_extra("torch", "train", purpose)
    return import_extra(f"cellweave.learning.{module}", "train", purpose)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _lessons(stack: Stack, roles: Mapping[str, list[int]], kind: str, truth: Stack) -> Iterator[Lesson]:
    if kind not in kinds_shown(roles):
        option = "--nucleus" if kind == "nuclei" else "--membrane or --cytoplasm"
        raise InputError(f"Learning {kind} needs a channel that shows them. Name it with {option}.")
    check_grid(stack, truth)
    for volume in time_points(stack):
        scene, labels = read_stained(volume, roles), renumber(read_labels(truth.at(volume.time)))[0]
        slices = np.flatnonzero(labels.any(axis=(1, 2)))
        if not len(slices) or not np.ptp(labels):
            raise InputError(
                f"{truth.source.name} outlines no object. Give labels from 1, with 0 for background."
            )
        is_whole = (np.diff(slices) == 1).any()
        for window in [np.s_[:]] if is_whole else [np.s_[z : z + 1] for z in slices]:
            yield Lesson(scene.part((window, slice(None), slice(None))), kind, labels[window])
