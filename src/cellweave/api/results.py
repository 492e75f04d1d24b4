"""`Result.save`, and a result's picture in a notebook."""

from dataclasses import replace
from pathlib import Path

from cellweave.errors import InputError
from cellweave.io.store.results import Folder, check_output
from cellweave.pipeline.build_result import image_of, save_result
from cellweave.pipeline.channels import recorded_roles
from cellweave.report.orthoslices import draw
from cellweave.report.page import render
from cellweave.result import Result


def save(result: Result, folder: Folder, overwrite: bool) -> Result:
    if len(result.run["details"]) != result.n_times:
        raise InputError("This is one time point of a series. Save the whole result.")
    out, image = Path(folder).expanduser(), image_of(result)
    if result.folder and out.resolve() == result.folder.resolve() and out.exists():
        raise InputError(f"The result is already in {out}. Give another folder.")
    check_output(out, overwrite=overwrite, inputs=[image])
    return save_result(replace(result, attached=replace(result.attached, image=image)), out, overwrite)


def as_html(result: Result) -> str:
    time, image = (
        int(result.table["t"].min()) if "t" in result.table and len(result.table) else 0,
        image_of(result),
    )
    stains = recorded_roles(result.run, image)
    drawn = draw(result.at(time), image and image.at(image.time + time), stains, result.table[:0])
    return str(render("notebook.html", summary=repr(result)[1:-1], picture=drawn["orthoslices"][0]))
