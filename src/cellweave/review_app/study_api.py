"""The requests about a study."""

import hashlib
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query
from filelock import FileLock
from pydantic import Field, StringConstraints
from starlette.responses import Response

from cellweave.errors import InputError
from cellweave.io.edits import saving
from cellweave.io.outlines import fill_polygons
from cellweave.isolation.recipes import RECIPES
from cellweave.review_app.replies import Form, arrays_reply, meshes_reply, reply
from cellweave.study import statistics
from cellweave.study.database import SHAPE
from cellweave.study.evaluation import assess
from cellweave.study.gallery import coarse_mesh
from cellweave.study.reporting import choose_recipes
from cellweave.study.store import VIEWS, Outline, Study, Verdict, recipe_name

MOST_POINTS, MOST_NOTE, MOST_NAME = 2_000, 2_000, 80

Rater = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MOST_NAME)]
Name = Annotated[str, StringConstraints(max_length=4_096)]
Note = Annotated[str, StringConstraints(max_length=MOST_NOTE)]
Place = Annotated[float, Field(ge=-1e6, le=1e6)]
_ELSEWHERE = "Nothing was saved: this {} was changed in another tab. It is now shown as it stands."


class Drawn(Form):
    """An outline; no points withdraw it. `was` is the stamp of the one that the page showed, if any."""

    stack: Name
    view: Literal["xy", "xz", "yz"]
    rater: Rater
    points: list[tuple[Place, Place]] = Field(max_length=MOST_POINTS)
    was: str | None


class Judged(Form):
    """A verdict; None withdraws it. `was` is the verdict and the note that the page showed."""

    stack: Name
    recipe: Name
    verdict: str | None
    note: Note = ""
    was: tuple[str, str]


def study_routes(study: Study) -> APIRouter:
    routes, stacks = APIRouter(), study.stacks().set_index("stack")
    lock = study.folder / ".review.lock"

    def stack_row(stack: str) -> Any:
        if stack not in stacks.index:
            raise InputError(f"The study has no stack {stack!r}.")
        return stacks.loc[stack]

    @routes.get("/about")
    def about() -> Response:
        results = study.results()
        shown = ["stack", "recipe", "threshold", "doubts", "confidence", "voxels", *SHAPE]
        return reply(
            {
                "title": study.folder.resolve().name,
                "stacks": stacks.drop(columns="path").reset_index().to_dict("records"),
                "results": results[shown].to_dict("records"),
                "sample": statistics.choose_sample(results, study.get("per_group", 2)).to_dict("records"),
                "recipes": list(RECIPES),
                "measurements": SHAPE,
                "limits": {"points": MOST_POINTS, "note": MOST_NOTE, "name": MOST_NAME},
            }
        )

    @routes.get("/evaluation")
    def evaluation() -> Response:
        found = assess(study)
        pairs = found.rater_pairs["dice"]
        return reply(
            {
                "accuracy": found.accuracy.to_dict("records"),
                "precision": {"mean": pairs.mean(), "sd": pairs.std(), "pairs": len(pairs)},
                "raters": sorted({outline.rater for outline in study.outlines()}),
                "recipes": choose_recipes(None, found),
                "notices": found.notices,
            }
        )

    @routes.get("/projections")
    def projections(
        stack: Name, recipe: Annotated[tuple[str, ...], Query(max_length=len(RECIPES))] = ()
    ) -> Response:
        """The three projections, and those of each recipe's mask under names such as "A12 xy"."""
        arrays = dict(zip(VIEWS, study.projections(stack), strict=True))
        for name in recipe:
            for view, inside in zip(VIEWS, study.mask(stack, name).projections(), strict=True):
                arrays[f"{name} {view}"] = inside.astype(np.uint8)
        return arrays_reply(arrays)

    @routes.get("/outlines")
    def outlines(rater: Rater) -> Response:
        """One rater's own outlines: nobody sees another's while drawing."""
        name = _known_rater(study, rater)
        return reply([_shown(outline) for outline in study.outlines() if outline.rater == name])

    @routes.post("/outline")
    def outline(drawn: Drawn) -> Response:
        sides = stack_row(drawn.stack)[["depth", "height", "width"]].tolist()
        del sides[VIEWS.index(drawn.view)]
        points = [list(point) for point in drawn.points]
        inside = fill_polygons([np.reshape(points, (-1, 2))], tuple(sides))
        if points and not inside.any():
            raise InputError("The outline encloses nothing. Draw it around the cell.")
        with saving(lock), FileLock(lock):
            new = Outline(drawn.stack, drawn.view, _known_rater(study, drawn.rater), inside, points)
            old = [_stamp(o) for o in study.outlines(new.stack) if (o.view, o.rater) == (new.view, new.rater)]
            if drawn.was != next(iter(old), None):
                raise HTTPException(409, _ELSEWHERE.format("outline"))
            if points:
                study.add_outlines([new])
            else:
                study.remove_outlines(new.rater, new.stack, new.view)
        return reply(_shown(new) if points else None)

    @routes.get("/verdicts")
    def verdicts(stack: Name | None = None) -> Response:
        """The verdicts of one stack or of all, and each recipe's success over all groups."""
        table = study.verdicts()
        success = statistics.success(table)
        rows = table if stack is None else table[table["stack"] == stack]
        overall = success[success["group"].isna()].drop(columns="group")
        return reply({"verdicts": rows.to_dict("records"), "success": overall.to_dict("records")})

    @routes.post("/verdict")
    def verdict(judged: Judged) -> Response:
        stack_row(judged.stack)
        new = Verdict(judged.stack, recipe_name(judged.recipe), judged.verdict, judged.note)
        new.check()
        with saving(lock), FileLock(lock):
            old = study.verdicts().set_index(["stack", "recipe"]).loc[new.stack, new.recipe]
            if judged.was != (old["verdict"], old["note"]):
                raise HTTPException(409, _ELSEWHERE.format("verdict"))
            study.add_verdicts([new])
            if old["verdict"] == "rejected" and new.verdict != "rejected":
                study.lift_rejection(new.stack)
        return verdicts(new.stack)

    @routes.get("/meshes")
    def meshes(
        recipe: Name,
        number: Annotated[list[Annotated[int, Field(ge=0, lt=len(stacks))]], Query(max_length=200)],
        side: Annotated[float, Query(ge=0, le=1e4)],
    ) -> Response:
        """The surfaces of the stacks at these positions in the study, each around its own middle."""
        found = []
        for position, row in zip(number, stacks.iloc[number].itertuples(), strict=True):
            spacing = row.voxel_z_um, row.voxel_y_um, row.voxel_x_um
            if mesh := coarse_mesh(study.mask(row.Index, recipe), spacing, side):
                found.append(replace(mesh, label=position))
        return meshes_reply(found)

    return routes


def _known_rater(study: Study, rater: str) -> str:
    """Return a name as the study already spells it, so that "ann" does not become a second rater."""
    names = (outline.rater for outline in study.outlines())
    return next((name for name in names if name.casefold() == rater.casefold()), rater)


def _stamp(outline: Outline) -> str:
    return hashlib.sha256(outline.inside.tobytes() + repr(outline.polygon).encode()).hexdigest()[:16]


def _shown(outline: Outline) -> dict[str, Any]:
    return {"stack": outline.stack, "view": outline.view, "points": outline.polygon, "stamp": _stamp(outline)}
