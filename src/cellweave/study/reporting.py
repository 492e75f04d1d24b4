"""`study report` and `study masks`: what leaves a study as files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cellweave.errors import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.samples.sample import file_name
from cellweave.io.store.output import report_folder, whole_folder
from cellweave.io.store.results import Folder
from cellweave.io.store.tables import write_table
from cellweave.progress import say, step
from cellweave.report.lettering import missing_letters
from cellweave.report.mosaics import mosaic
from cellweave.report.page import readable
from cellweave.report.pictures import data_url
from cellweave.report.study import write_study_report
from cellweave.study import statistics
from cellweave.study.evaluation import Evaluation, assess, choose_recipes, open_finished
from cellweave.study.judgements import recipe_name
from cellweave.study.running import sample_of
from cellweave.study.schema import SHAPE
from cellweave.study.sheet import offer_sheet
from cellweave.study.store import Study
from cellweave.threads import in_threads

_SHOWN = 6  # mosaics of each kind in the page
_MOSAICS_AT_ONCE = 32


def report(
    study: Folder | Study, *, recipes: str | Sequence[str] | None = None, control: str | None = None
) -> Path:
    """Write the study's folder ``report``: one page, each table as CSV, and a mosaic per stack.

    Also writes a verdict sheet to fill in, or adds the new stacks to the one there.
    Returns the path of the page.

    Parameters
    ----------
    study : path or Study
    recipes : "auto,A12" or sequence, optional
        The recipes in the mosaics; shapes are plotted for the first. By default those with verdicts, or else
        the best two, or else auto and A12.
    control : str, optional
        The group that the page compares the others with. By default the first.

    Examples
    --------
    >>> study = cellweave.study.run("stacks", out="study", channel="actin", nucleus="DAPI")
    >>> cellweave.study.report("study").name
    'report.html'
    """
    study = open_finished(study)
    evaluation = assess(study)
    chosen = choose_recipes(study, evaluation, recipes)
    tables = study_tables(study, chosen, evaluation, control)
    results = tables["results"].set_index(["stack", "recipe"])
    stacks = tables["stacks"]["stack"].tolist()
    facts = results[["group", "threshold", "doubts"]].to_dict("index")

    def draw(stack: str) -> Image.Image:
        rows = {}
        for recipe in chosen:
            row = facts[stack, recipe]
            caption = f"{recipe}, threshold {readable(row['threshold'])}   {row['doubts']}"
            rows[caption] = study.mask(stack, recipe).projections()
        return mosaic(f"{stack} ({row['group']})", study.projections(stack), rows)

    first = results.xs(chosen[0], level="recipe")
    doubtful = first[first["doubts"] != ""].sort_values("confidence", kind="stable")["doubts"]
    shown = {row.stack: row.role for row in tables["sample"].head(_SHOWN).itertuples()}
    shown |= doubtful.head(_SHOWN).to_dict()
    out = study.folder / "report"
    with report_folder(out) as folder, step("Drawing mosaics") as advance:
        (folder / "mosaics").mkdir()
        for start in range(0, len(stacks), _MOSAICS_AT_ONCE):
            in_threads(
                lambda stack: draw(stack).save(
                    folder / "mosaics" / f"{file_name(stack)}.png", compress_level=1
                ),
                stacks[start : start + _MOSAICS_AT_ONCE],
            )
            advance(start / len(stacks))
        for name, table in tables.items():
            write_table(folder / f"{name}.csv", table)
        pictures = {
            f"{stack}: {why}": data_url(draw(stack), "jpeg", quality=80) for stack, why in shown.items()
        }
        title, settings = study.folder.resolve().name, study.get("settings")
        write_study_report(
            folder / "report.html", title, evaluation.notices, tables, chosen, pictures, settings
        )
    if letters := missing_letters("".join([*stacks, *tables["stacks"]["group"]])):
        say(f"No font here has {letters}, so the mosaics show ? instead. Their file names are right.")
    offer_sheet(study, chosen)
    return out / "report.html"


def masks(study: Folder | Study, *, out: Folder, recipe: str = "auto", overwrite: bool = False) -> None:
    """Write one recipe's mask of every stack as an OME-TIFF of 0 and 1, with its voxel size.

    Examples
    --------
    >>> study = cellweave.study.run("stacks", out="study", channel="actin", nucleus="DAPI")
    >>> cellweave.study.masks("study", out="masks", recipe="auto")
    """
    study, recipe = open_finished(study), recipe_name(recipe)
    stacks = study.stacks()
    names = [f"{file_name(stack)}.mask.ome.tif" for stack in stacks["stack"]]
    with whole_folder(Path(out), ".masks.json", overwrite) as folder, step("Saving masks") as advance:
        for done, (name, row) in enumerate(zip(names, stacks.itertuples(), strict=True)):
            size = row.voxel_z_um, row.voxel_y_um, row.voxel_x_um
            write_ome_tiff(folder / name, study.mask(row.stack, recipe).array().view(np.uint8), "ZYX", size)
            advance(done / len(names))


def study_tables(
    study: Study, recipes: Sequence[str], evaluation: Evaluation, control: str | None
) -> dict[str, pd.DataFrame]:
    """Return every table of the report, by the name of its file. Shapes are those of `recipes`."""
    stacks, results, verdicts = study.stacks(), study.results(), study.verdicts()
    counts = statistics.step_counts(results, stacks)
    means = counts.groupby(["recipe", "group", "position", "step"], sort=False)["voxels"].mean()
    measurements = [*SHAPE, *study.stains().columns.drop(["stack", "recipe"])]
    cells, excluded = statistics.sort_cells(results, verdicts, recipes, measurements)
    shape = statistics.shape_summary(cells, measurements)
    noted = verdicts.assign(rejected=verdicts["verdict"] == "rejected").drop_duplicates("stack")
    return {
        "stacks": stacks,
        "failed": study.failed(),
        "results": results.drop(columns="counts"),
        "counts": counts,
        "steps": means.rename("mean_voxels").reset_index(),
        "sample": sample_of(study),
        **evaluation.tables(),
        "verdicts": verdicts[verdicts["recipe"].isin(evaluation.success["recipe"])].drop(columns="given"),
        "cells": cells,
        "shape": shape,
        "effects": statistics.effect_sizes(shape, _control_first(stacks["group"].unique().tolist(), control)),
        "excluded": excluded,
        "notes": noted.loc[noted["rejected"] | (noted["note"] != ""), ["stack", "group", "rejected", "note"]],
        "left_out": study.left_out(),
        "efficiency": statistics.efficiency(results, stacks),
    }


def _control_first(groups: list[str], control: str | None) -> list[str]:
    named = [group for group in groups if control and group.casefold() == control.strip().casefold()]
    if control is not None and not named:
        raise InputError(f"The study has no group {control!r}. Use one of: {', '.join(groups)}.")
    return list(dict.fromkeys([*named, *groups]))
