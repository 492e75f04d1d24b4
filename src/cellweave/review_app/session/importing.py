"""Other tools' labels, as a result that can be reviewed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cellweave.api.measure import measure
from cellweave.errors import InputError
from cellweave.io.images import ImageLike, open_image, open_labels
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import Folder, is_result, read_run, result_labels
from cellweave.lazy import tiles
from cellweave.pipeline.channels import given_roles, recorded_roles, resolve_roles
from cellweave.progress import say


def result_of_labels(
    labels: Path, image: ImageLike | None, options: Mapping[str, Any], out: Folder | None
) -> Path:
    """Measure labels into a result, unless the same command has done that before."""
    name = labels.name.removesuffix(labels.suffix).removesuffix(".ome")
    folder = Path(out or labels.with_name(f"{name}-review"))
    channels = [options[role] for role in ("nucleus", "membrane", "cytoplasm")]
    if not is_result(folder):
        if image is not None:
            resolve_roles(open_image(image), *channels)  # without roles, no edit could follow the image
        measure(labels, image, **options, out=folder)
        say(f"The edits are kept in {folder}. {labels.name} stays as it is.")
    elif _is_made_of(folder, labels, image, channels, options["voxel_size"]):
        say(f"Going on with the review in {folder}.")
    else:
        raise InputError(
            f"{folder} was made of other labels, or with other options. Choose another --out, "
            f"or go on with that one: `cellweave review {folder}`"
        )
    return folder


def _is_made_of(out: Path, labels: Path, image: ImageLike | None, channels: list[Any], size: Any) -> bool:
    run, stored = read_run(out), next(iter(result_labels(out, original=True).values()))
    stack = open_input(run, image, folder=out, must_match=True)
    given = open_labels(labels, image=stack)
    return (
        (given.n_times, given.shape) == (stored.n_times, stored.shape)
        and open_image(stored, voxel_size=size).voxel_size == stored.voxel_size
        and (image is None or bool(run["input"]))
        and (not stack or given_roles(stack, *channels) in ({}, recorded_roles(run)))
        and all(
            (given.at(time).read(0, tile) == stored.at(time).read(0, tile)).all()
            for time in range(stored.n_times)
            for tile in tiles(stored.shape)
        )
    )
