"""The requests about a study."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query
from pydantic import Field, StringConstraints
from starlette.responses import Response

from cellweave.errors import InputError
from cellweave.isolation.recipes import RECIPES
from cellweave.review_app.replies import Form, arrays_reply, meshes_reply, reply
from cellweave.study import reviewing, statistics
from cellweave.study.evaluation import assess, open_finished, review_pair
from cellweave.study.gallery import coarse_mesh
from cellweave.study.judgements import VIEWS, recipe_name
from cellweave.study.running import sample_of
from cellweave.study.schema import SHAPE
from cellweave.study.store import Study

MOST_POINTS, MOST_NOTE, MOST_NAME = 2_000, 10_000, 80

Rater = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MOST_NAME)]
Name = Annotated[str, StringConstraints(max_length=4_096)]
Place = Annotated[float, Field(ge=-1e6, le=1e6)]


class Shown(Form):
    """The stack that was on screen, with the digest of its pixels."""

    stack: Name
    image: Name


class Drawn(Shown):
    """See `reviewing.draw`."""

    view: Literal["xy", "xz", "yz"]
    rater: Rater
    points: list[Annotated[list[Place], Field(min_length=2, max_length=2)]] = Field(max_length=MOST_POINTS)
    was: str | None


class Judged(Shown):
    """See `reviewing.judge`."""

    shown: dict[Name, tuple[Name, Name]] = Field(min_length=1, max_length=len(RECIPES))
    verdict: str | None


class Noted(Shown):
    """See `reviewing.write_note`."""

    text: str = Field(max_length=MOST_NOTE)
    was: str
    spell: Name = Field(min_length=1)


class Step(Form):
    """Undo or redo, in a rater's outlines or, without one, in the verdicts and notes."""

    op: Literal["undo", "redo"]
    change: int
    rater: Rater | None = None


class Pair(Form):
    recipes: tuple[Name, Name]


def study_routes(study: Study) -> APIRouter:
    """Nothing is kept between requests, as `study run` may change the study while the page is open."""
    routes = APIRouter()

    def saved(rater: str = "", **more: Any) -> Response:
        return reply(
            {"history": reviewing.history(study, rater), "revision": reviewing.revision(study)} | more
        )

    @routes.get("/about")
    def about() -> Response:
        revision = reviewing.revision(study)  # first, so that a run that ends meanwhile is noticed
        results = open_finished(study).results().merge(study.digests())
        stains = study.stains().columns.drop(["stack", "recipe"])
        measurements = [*SHAPE, *(name for name in stains if "_total_" not in name)]
        shown = ["stack", "recipe", "image", "mask", "threshold", "doubts", "confidence", "voxels"]
        stacks = study.stacks().drop(columns="path").merge(results[["stack", "image"]].drop_duplicates())
        return reply(
            {
                "title": study.folder.resolve().name,
                "revision": revision,
                "stacks": stacks.to_dict("records"),
                "results": results[shown + measurements].to_dict("records"),
                "sample": sample_of(study).to_dict("records"),
                "recipes": list(RECIPES),
                "measurements": measurements,
                "limits": {"points": MOST_POINTS, "note": MOST_NOTE, "name": MOST_NAME},
            }
        )

    @routes.get("/revision")
    def revision() -> Response:
        return reply(reviewing.revision(study))

    @routes.get("/evaluation")
    def evaluation() -> Response:
        found = assess(study)
        pairs = found.rater_pairs["dice"]
        return reply(
            {
                "accuracy": found.accuracy.to_dict("records"),
                "precision": {"mean": pairs.mean(), "sd": pairs.std(), "pairs": len(pairs)},
                "raters": sorted(set(study.outlined()["rater"])),
                "notices": found.notices,
            }
        )

    @routes.get("/recipes")
    def recipes() -> Response:
        return reply(review_pair(study))

    @routes.post("/recipes")
    def keep_recipes(pair: Pair) -> Response:
        if len(names := list(dict.fromkeys(map(recipe_name, pair.recipes)))) < 2:
            raise InputError("Choose two different recipes.")
        study.set("recipes", names)
        return saved()

    @routes.get("/projections")
    def projections(
        stack: Name, recipe: Annotated[tuple[str, ...], Query(max_length=len(RECIPES))] = ()
    ) -> Response:
        """The three projections, and those of each recipe's mask under names such as "A12 xy"."""
        arrays = dict(zip(VIEWS, study.projections(stack), strict=True))
        for name in recipe:
            for view, inside in zip(VIEWS, study.mask(stack, name).projections(), strict=True):
                arrays[f"{name} {view}"] = inside.astype(np.uint8)
        return arrays_reply(arrays, revision=reviewing.revision(study))

    @routes.get("/outlines")
    def outlines(rater: Rater) -> Response:
        """One rater's own outlines: nobody sees another's while drawing."""
        rater = reviewing.known_rater(study, rater)
        return saved(rater, outlines=reviewing.outlines_of(study, rater))

    @routes.post("/outline")
    def outline(drawn: Drawn) -> Response:
        reviewing.draw(study, **dict(drawn))
        return outlines(drawn.rater)

    @routes.get("/verdicts")
    def verdicts(stack: Name | None = None) -> Response:
        """The verdicts of one stack or of all, and each recipe's success over all groups."""
        table = study.verdicts()
        success = statistics.success(table)
        rows = table if stack is None else table[table["stack"] == stack]
        overall = success[success["group"].isna()].drop(columns="group")
        return saved(verdicts=rows.to_dict("records"), success=overall.to_dict("records"))

    @routes.post("/verdict")
    def verdict(judged: Judged) -> Response:
        # From the first verdict on a mask, the rows stay as they are.
        pair = None if study.get("recipes") or judged.verdict == "rejected" else review_pair(study)
        stack = reviewing.judge(study, **dict(judged))
        if pair:
            study.set("recipes", pair)
        return verdicts(stack)

    @routes.post("/note")
    def note(noted: Noted) -> Response:
        reviewing.write_note(study, **dict(noted))
        return saved()

    @routes.post("/step")
    def step(wanted: Step) -> Response:
        rater = reviewing.known_rater(study, wanted.rater or "")
        reviewing.travel(study, rater, wanted.change, wanted.op == "redo")
        return outlines(rater) if rater else verdicts()

    @routes.get("/meshes")
    def meshes(
        recipe: Name,
        number: Annotated[list[Annotated[int, Field(ge=0)]], Query(max_length=200)],
        side: Annotated[float, Query(ge=0, le=1e4)],
    ) -> Response:
        """The surfaces of the stacks at these positions in the study, each around its own middle."""
        found, stacks = [], study.stacks()
        for row in stacks[stacks.index.isin(number)].itertuples():
            spacing = row.voxel_z_um, row.voxel_y_um, row.voxel_x_um
            if mesh := coarse_mesh(study.mask(row.stack, recipe), spacing, side):
                found.append(replace(mesh, label=row.Index))
        return meshes_reply(found, revision=reviewing.revision(study))

    return routes
