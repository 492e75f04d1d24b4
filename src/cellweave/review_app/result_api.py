"""The requests about a tissue result."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, BackgroundTasks, Depends, HTTPException, Query
from pydantic import Field
from starlette.responses import FileResponse, Response

from cellweave.correction.audit import audits_of, draw_sample
from cellweave.correction.history import Entry, Judgement, Step
from cellweave.errors import InputError
from cellweave.report.orthoslices import stain_colours
from cellweave.review_app.replies import Form, arrays_reply, meshes_reply, reply
from cellweave.review_app.session import browsing, editing
from cellweave.review_app.session.result import Reviewed

PAGE = 50
MOST_SIDE = 2048
MOST_CHANNELS = 8

Whole = Annotated[int, Field(ge=0, lt=2**32)]
_LABELS_NEEDED = {"accept": 1, "delete": 1, "merge": 2, "split": 1}


class Window(Form):
    """A rectangle in one plane, and the steps at which to sample it. Each list is (z, y, x)."""

    t: Whole = 0
    start: list[Whole] = Field(min_length=3, max_length=3)
    size: list[Annotated[int, Field(ge=1, le=MOST_SIDE)]] = Field(min_length=3, max_length=3)
    step: list[Annotated[int, Field(ge=1, le=MOST_SIDE)]] = Field([1, 1, 1], min_length=3, max_length=3)
    channel: list[Whole] = Field([], max_length=MOST_CHANNELS)


class Change(Form):
    """One entry for the log. `revision` is the log's, as the page last saw it."""

    revision: Whole
    op: Literal["accept", "delete", "merge", "split", "undo", "redo", "sample", "judge"]
    t: Whole = 0
    labels: list[Whole] = Field([], max_length=2)
    points: list[tuple[Whole, Whole, Whole]] = Field([], max_length=2)
    size: int = Field(100, ge=1, le=10_000)
    position: Whole = 0
    right: bool | None = None


def result_routes(result: Reviewed) -> APIRouter:
    routes = APIRouter()

    def time_point(t: Whole = 0) -> int:
        if t >= result.objects.n_times:
            raise InputError(f"There is no time point {t}.")
        return t

    @routes.get("/about")
    def about() -> Response:
        image, table = result.image, result.tables()[0]
        return reply(
            {
                "title": Path((image and image.source.path) or result.folder.resolve()).name,
                "kind": result.kind,
                "has_nuclei": result.has_nuclei,
                "shape": result.objects.shape,
                "times": result.objects.n_times,
                "spacing": result.spacing,
                "unit": "µm" if result.voxel_size[2] else "pixels",
                "proportions_known": all(result.voxel_size[result.objects.shape[0] == 1 :]),
                "channels": image.channels if image else [],
                "colours": stain_colours(image, result.stains) if image else {},
                "columns": table.select_dtypes(["number", "bool"])
                .columns.drop("t", errors="ignore")
                .tolist(),
                "size": "volume_um3" if table["volume_um3"].notna().all() else "voxels",
                "limits": {"side": MOST_SIDE, "channels": MOST_CHANNELS, "page": PAGE},
            }
        )

    @routes.get("/state")
    def state() -> Response:
        result.log.catch_up()
        return reply(_state(result))

    @routes.get("/prepare")
    def prepare() -> None:
        editing.warm_up(result)

    @routes.get("/slice")
    def plane(window: Annotated[Window, Query()]) -> Response:
        time, shape = time_point(window.t), result.objects.shape
        if 1 not in window.size or (np.add(window.start, window.size) > shape).any():
            raise InputError(f"A slice is one voxel thick, and lies within the image's {shape} voxels.")
        if max(window.channel, default=-1) >= (len(result.image.channels) if result.image else 0):
            raise InputError(f"The image has no channel {max(window.channel)}.")
        region = tuple(slice(at, at + size) for at, size in zip(window.start, window.size, strict=True))
        arrays = {"labels": result.labels(time, region), "nuclei": result.in_nucleus(time, region)}
        arrays |= {str(number): result.pixels(time, number, region) for number in window.channel}
        steps = tuple(slice(None, None, step) for step in window.step)
        return arrays_reply(
            {
                name: array[steps].view(np.uint8) if array.dtype == bool else array[steps]
                for name, array in arrays.items()
                if array is not None
            }
        )

    @routes.get("/cells")
    def cells(
        time: Annotated[int, Depends(time_point)],
        sort: str | None = None,
        descending: bool = False,
        start: Whole = 0,
        holding: Whole | None = None,
    ) -> Response:
        """A page of the table or, without `sort`, of the queue; if it can, the page `holding` a label."""
        table = result.table(time)
        order = (
            browsing.doubtful_first(table) if sort is None else browsing.sorted_by(table, sort, descending)
        )
        place = np.flatnonzero(table["label"].to_numpy()[order] == holding)
        start = int(place[0] if len(place) else min(start, max(len(order) - 1, 0))) // PAGE * PAGE
        rows = table.iloc[order[start : start + PAGE]].to_dict("records")
        return reply({"start": start, "total": len(order), "rows": rows})

    @routes.get("/cell")
    def cell(time: Annotated[int, Depends(time_point)], label: Whole) -> Response:
        return reply(
            {
                "row": result.row(time, label),
                "point": browsing.inner_point(result, time, label),
                "neighbours": result.neighbours(time, label),
                "fix": editing.likely_fix(result, time, label),
            }
        )

    @routes.get("/meshes")
    def meshes(time: Annotated[int, Depends(time_point)], label: Whole | None = None) -> Response:
        if label is not None:
            return meshes_reply(browsing.meshes_around(result, time, label), exact=True)
        found, exact = browsing.all_meshes(result, time)
        return meshes_reply(found, exact=exact)

    @routes.post("/change")
    def change(asked: Change, later: BackgroundTasks) -> Response:
        with result.log.writing():
            if asked.revision != result.log.history.revision:
                raise HTTPException(409, "Nothing was saved: this result was changed in another tab.")
            result.log.append(_entry(result, asked, time_point(asked.t)))
            now = _state(result)
        if asked.op == "judge" and None not in now["audit"]["answers"]:
            later.add_task(result.update_report)
        return reply(now)

    @routes.get("/report")
    def report() -> Response:
        result.update_report()
        path = result.folder / "report.html"
        if path.is_symlink() or not path.is_file():
            raise HTTPException(404, "This result's folder holds no report.html.")
        return FileResponse(path)

    return routes


def _entry(result: Reviewed, asked: Change, time: int) -> Entry:
    history = result.log.history
    if len(asked.labels) != (needed := _LABELS_NEEDED.get(asked.op, 0)):
        raise InputError(f"To {asked.op}, give {needed} labels.")
    match asked.op:
        case "accept" | "delete":
            return editing.mark(result, asked.op, time, asked.labels[0])
        case "merge":
            return editing.merge(result, time, asked.labels)
        case "split":
            return editing.split(result, time, asked.labels[0], asked.points)
        case "undo" | "redo":
            if not (history.done if asked.op == "undo" else history.undone):
                raise InputError(f"There is nothing to {asked.op}.")
            return Step(asked.op)
        case "sample":
            if (table := result.tables()[0]).empty:
                raise InputError(f"There are no {result.kind} to audit.")
            return draw_sample(table, asked.size, np.random.default_rng())
        case "judge":
            if (
                not history.audits
                or asked.position >= len(history.audits[-1].sample.cells)
                or asked.right is None
            ):
                raise InputError("To judge, give a position in the audit's sample, and whether it is right.")
            return Judgement(asked.position, asked.right)


def _state(result: Reviewed) -> dict[str, Any]:
    history, table, audit = result.log.history, result.tables()[0], None
    for found in audits_of(history)[-1:]:
        audit = asdict(found) | {"sentence": found.sentence(result.kind)}
    return {
        "revision": history.revision,
        "count": len(table),
        "reviewed": int((table["review"] != "").sum()),
        "undo": _last(history.done),
        "redo": _last(history.undone),
        "audit": audit,
    }


def _last(actions: list[Any]) -> dict[str, Any] | None:
    if not actions:
        return None
    return {
        "op": actions[-1].op,
        "t": getattr(actions[-1], "time", 0),
        "labels": getattr(actions[-1], "labels", []),
    }
