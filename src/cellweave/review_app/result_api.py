"""The requests about a tissue result."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, BackgroundTasks, Depends, HTTPException, Query
from pydantic import Field
from starlette.responses import FileResponse, Response

from cellweave.errors import InputError
from cellweave.io.store.results import stored_file
from cellweave.report.orthoslices import stain_colours
from cellweave.review_app.changes import MOST_SAMPLE, Change, entry_for, state_of
from cellweave.review_app.replies import Form, Whole, arrays_reply, meshes_reply, reply
from cellweave.review_app.session import browsing, editing
from cellweave.review_app.session.learning import Learner
from cellweave.review_app.session.result import Reviewed
from cellweave.surfaces.colours import type_colours

PAGE = 50
MOST_SIDE = 2048
MOST_CHANNELS = 8


class Window(Form):
    """A rectangle in one plane, and the steps at which to sample it. Each list is (z, y, x)."""

    t: Whole = 0
    start: list[Whole] = Field(min_length=3, max_length=3)
    size: list[Annotated[int, Field(ge=1, le=MOST_SIDE)]] = Field(min_length=3, max_length=3)
    step: list[Annotated[int, Field(ge=1, le=MOST_SIDE)]] = Field([1, 1, 1], min_length=3, max_length=3)
    channel: list[Whole] = Field([], max_length=MOST_CHANNELS)
    before: bool = False
    """Give the labels as they were before the last learning."""


def result_routes(result: Reviewed, learner: Learner) -> APIRouter:
    routes = APIRouter()

    def time_point(t: Whole = 0) -> int:
        if t >= result.objects.n_times:
            raise InputError(f"There is no time point {t}.")
        return t

    @routes.get("/about")
    def about() -> Response:
        image, table = result.image, result.tables()[0]
        numbers = table.select_dtypes(["number", "bool"]).drop(columns="t", errors="ignore")
        sizes = numbers.filter(["area_um2", "volume_um3"]).dropna(axis=1)
        types = len(result.run.get("calls", {}).get("types", {}).get("centres", []))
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
                "type_colours": 255 * type_colours(types) if types else None,
                "columns": numbers.dropna(axis=1, how="all").columns.tolist(),
                "size": [*sizes, "voxels"][0],
                "limits": {"side": MOST_SIDE, "channels": MOST_CHANNELS, "page": PAGE, "sample": MOST_SAMPLE},
            }
        )

    @routes.get("/state")
    def state() -> Response:
        progress = learner.progress  # first, so that the state is never behind a learning that has ended
        result.log.catch_up()
        return reply(state_of(result) | {"progress": progress})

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
        stage = result.log.history.stages[-1 - window.before :][0]
        arrays = {
            "labels": result.labels(time, region, stage),
            "nuclei": result.in_nucleus(time, region, stage),
        }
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
        of: Literal["queue", "table", "changes"] = "queue",
        sort: str = "label",
        descending: bool = False,
        start: Whole | None = None,
        anchor: Whole | None = None,
    ) -> Response:
        """A page of a list: from `start`, or else where the label `anchor` is, or was."""
        if of == "queue":
            rows, place = browsing.queue(result, time, anchor)
        elif of == "table":
            rows, place = browsing.sorted_by(result, time, sort, descending), None
        else:
            rows, place = browsing.changed_by_learning(result, time), None
        listed = np.flatnonzero(rows["label"] == anchor).tolist()
        place = listed[0] if listed else place
        first = min((place or 0) if start is None else start, max(len(rows) - 1, 0)) // PAGE * PAGE
        page = {
            "start": first,
            "total": len(rows),
            "rows": rows.iloc[first : first + PAGE].to_dict("records"),
        }
        return reply(page | {"place": place, "listed": bool(listed)})

    @routes.get("/types")
    def types(time: Annotated[int, Depends(time_point)]) -> Response:
        table = result.table(time)
        return reply(list(zip(table["label"], table.get("cell_type", []), strict=False)))

    @routes.get("/cell")
    def cell(time: Annotated[int, Depends(time_point)], label: Whole) -> Response:
        return reply(
            {
                "row": result.row(time, label),
                "point": browsing.inner_point(result, time, label),
                "neighbours": result.neighbours(time, label),
            }
        )

    @routes.get("/fix")
    def fix(time: Annotated[int, Depends(time_point)], label: Whole) -> Response:
        with suppress(InputError):  # an edit may remove the cell while the model looks
            return reply(editing.likely_fix(result, time, label))
        return reply(None)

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
                learning = result.stage.learning
                learned = learning and result.log.history.numbers[learning] > asked.revision
                cause = (
                    "the model has segmented again" if learned else "this result was changed in another tab"
                )
                raise HTTPException(409, f"Nothing was saved: {cause}. Look, and try again.")
            time_point(asked.t)
            result.log.append(entry_for(result, asked))
            now = state_of(result) | {"progress": learner.progress}
        if asked.op == "judge" and now["audit"] and now["audit"]["state"] == "finished":
            later.add_task(result.update_report)
        return reply(now)

    @routes.post("/learn")
    def learn() -> Response:
        learner.start()
        return state()

    @routes.post("/stop")
    def stop() -> Response:
        learner.stop()
        return state()

    @routes.get("/model")
    def model() -> Response:
        if not result.stage.learning:
            raise HTTPException(404, "The model has learned nothing from this review yet.")
        return FileResponse(stored_file(result.start().folder, "model.onnx"), filename="model.onnx")

    @routes.get("/report")
    def report() -> Response:
        result.update_report()
        path = result.folder / "report.html"
        if path.is_symlink() or not path.is_file():
            raise HTTPException(404, "This result's folder holds no report.html.")
        return FileResponse(path)

    return routes
