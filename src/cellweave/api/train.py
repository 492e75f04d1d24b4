"""`cellweave.train` and `--adapt`: fitting the model to a user's images."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from cellweave.api.reviewed_run import ReviewedRun
from cellweave.errors import InputError, import_extra
from cellweave.io.images import ImageLike, VoxelSizeLike, open_labels
from cellweave.io.store.output import check_file, write_file
from cellweave.io.store.results import Folder, is_result
from cellweave.io.store.reviews import read_review
from cellweave.learning.annotations import sample
from cellweave.learning.outcome import TrainedModel
from cellweave.models.builtin.model import BUILTIN, Model, load_model
from cellweave.pipeline.annotating import Sources, read_annotations
from cellweave.pipeline.channels import Channels, read_stained
from cellweave.pipeline.inputs import open_inputs
from cellweave.pipeline.resegmenting import store_resegmentation
from cellweave.progress import say, step
from cellweave.stack import Stack

STEPS = 150
"""For a few labels. Many get up to four times as long."""
_FEW = 30  # objects
_MOST_STEPS = 100_000
_VOXELS, _VOXELS_PER_STEP = (9e6, 2e8), 15_000  # of the labelled windows, on the network's grid


def train(
    image: ImageLike | list[ImageLike],
    *,
    cells: ImageLike | list[ImageLike] | None = None,
    nuclei: ImageLike | list[ImageLike] | None = None,
    complete: bool = False,
    out: str | os.PathLike[str] | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    model: str | os.PathLike[str] | Model | None = None,
    steps: int | None = None,
    overwrite: bool = False,
) -> TrainedModel:
    """Fine-tune a model on labels or on a review, and return it for `segment`.

    A quarter of the labels is held back. If the new model is worse on those, the starting one is returned.
    The model's `outcome` has the scores `before` and `after`, and `improved`.

    Parameters
    ----------
    image : path or array, a list of them, or a result folder
        A result is learned from its review, and then segmented again around the reviewed objects.
    cells, nuclei : path or array, or a list with one for each image
        Labels on the image's grid: some objects, some slices along any axis, or everything.
    complete : bool
        Every object in the labelled slices or stacks has a label. By default, unlabelled ground counts as
        background only where nearly all that the model finds has one.
    out : path, optional
        The .onnx file to save the model in.
    nucleus, membrane, cytoplasm, voxel_size, axes : optional
        As in `segment`.
    model : path or Model, optional
        The one to start from: by default the built-in one, or the one that made the result.
    steps : int, optional
        How long to train: by default 150 to 600, by the number of labels. More also use more of the labels.

    Examples
    --------
    >>> model = cellweave.train("embryo.ome.tif", nuclei="nuclei.tif", nucleus="DAPI")
    >>> result = cellweave.segment("second.ome.tif", nucleus="DAPI", model=model)
    """
    images, channels = _listed(image), (nucleus, membrane, cytoplasm)
    truths = {
        kind: _listed(given) for kind, given in (("cells", cells), ("nuclei", nuclei)) if given is not None
    }
    if steps is not None and not 1 <= steps <= _MOST_STEPS:
        raise InputError(f"--steps is {steps}. Give 1 to {_MOST_STEPS:,}.")
    if out is not None:
        check_file(Path(out), load_model, "cellweave model", overwrite)
    if any(map(is_result, images)):
        if len(images) > 1 or truths or complete or any(x is not None for x in (*channels, voxel_size, axes)):
            raise InputError(
                "A result brings its own labels and channels. Give it alone, without those options."
            )
        return _learn(ReviewedRun.of(read_review(images[0])), model, steps, out)
    if not truths or any(len(labels) != len(images) for labels in truths.values()):
        raise InputError(
            "Give the labels of every image, in the images' order, with --cells or --nuclei. "
            "Or give one reviewed result."
        )
    start, teaching, sources = load_model(model or BUILTIN), _learning("teaching", "Training"), []
    for number, source in enumerate(images):
        stack, roles = open_inputs(source, channels, voxel_size, axes, None)
        labels = {kind: open_labels(given[number], image=stack) for kind, given in truths.items()}
        sources += read_annotations(start, stack, roles, labels, complete)
    return _teach(teaching, start, sources, steps, out)


def learn_from_review(folder: Folder, image: ImageLike | None = None) -> dict[str, Any]:
    """Do as `train` does for a result whose `image` may have moved, and return the figures."""
    return _figures(_learn(ReviewedRun.of(read_review(folder, image))))


def _learn(
    run: ReviewedRun,
    model: str | os.PathLike[str] | Model | None = None,
    steps: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> TrainedModel:
    say(run.stack.describe())
    start, teaching = load_model(model) if model else run.first_model(), _learning("teaching", "Learning")
    trained = _teach(teaching, start, run.annotations(start), steps, out)
    if trained.outcome.improved:
        learning = store_resegmentation(run.review, run.segment(trained), trained.data, _figures(trained))
        changed = ", ".join(f"{count:,} {how}" for how, count in learning.figures["changed"].items())
        say(f"Segmented again around the reviewed objects: {changed}. Undo in `cellweave review` goes back.")
        trained.name = str(out or run.review.folder / learning.folder / "model.onnx")
    return trained


def _teach(
    teaching: ModuleType,
    start: Model,
    sources: Sources,
    steps: int | None,
    out: str | os.PathLike[str] | None,
) -> TrainedModel:
    annotations = sample(sources, float(np.clip((steps or 0) * _VOXELS_PER_STEP, *_VOXELS)))
    if not annotations:
        raise InputError(
            "Nothing was reviewed. Accept, correct or delete some objects in `cellweave review`."
        )
    objects = sum(one.labels.max(initial=0) for one in annotations)
    steps = steps or round(STEPS * np.clip(objects / _FEW, 1, 4))
    trained: TrainedModel = teaching.teach(start, annotations, steps)
    if out is not None:
        write_file(Path(out), trained.data)
        trained.name = str(out)
    return trained


def _figures(trained: TrainedModel) -> dict[str, Any]:
    return {name: getattr(trained.outcome, name) for name in ("before", "after", "sentence", "improved")}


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
        say("The model stays as it was: neither another width nor training raised the quality.")
    return adapted, {"quality before": before.quality, "rounds": [vars(done) for done in rounds]}


def _learning(module: str, purpose: str) -> ModuleType:
    import_extra("torch", "train", purpose)
    return import_extra(f"cellweave.learning.{module}", "train", purpose)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
