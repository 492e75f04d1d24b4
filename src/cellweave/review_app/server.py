"""`cellweave.review`: a local server for one result or study."""

import contextlib
import mimetypes
import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from cellweave.errors import InputError
from cellweave.io.images import ImageLike, VoxelSizeLike
from cellweave.io.readers.formats import refuse_batch
from cellweave.io.store.results import Folder, is_result
from cellweave.pipeline.channels import Channels
from cellweave.progress import step
from cellweave.review_app.guard import Guard
from cellweave.review_app.repeats import Repeats
from cellweave.review_app.replies import refusal
from cellweave.review_app.result_api import result_routes
from cellweave.review_app.session.importing import result_of_labels
from cellweave.review_app.session.learning import Learner
from cellweave.review_app.session.result import Reviewed
from cellweave.review_app.study_api import study_routes
from cellweave.study.database import FILE as STUDY_FILE
from cellweave.study.evaluation import open_finished
from cellweave.study.reviewing import Outdated

_STATIC = Path(__file__).with_name("static")
_pages = jinja2.Environment(loader=jinja2.PackageLoader("cellweave.review_app"), autoescape=True)


def review(
    folder: Folder,
    *,
    image: ImageLike | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    out: Folder | None = None,
    port: int = 0,
    browser: bool = True,
    announce: Callable[[str], object] = print,
) -> None:
    """Serve the review app for a result or a study until Ctrl-C. Every edit is saved as it is made.

    Parameters
    ----------
    folder : path
        A result, a study, or a file of labels from any tool.
    image : path or array, optional
        The image of those labels; or a result's, if it is not where the result recorded it.
    nucleus, membrane, cytoplasm, voxel_size : optional
        For labels, as in `measure`. Splits and added objects follow these channels.
    out : path, optional
        The result to make of labels, which keeps the edits. By default it lies beside them, and its name
        ends in "-review". If it is there already, its review goes on.
    port : int
        On 127.0.0.1. By default, any free one.
    browser : bool
        Open the app in the default browser.
    announce : callable
        Is given the app's address.

    Examples
    --------
    >>> cellweave.review("result")  # doctest: +SKIP
    """
    given = {"nucleus": nucleus, "membrane": membrane, "cytoplasm": cytoplasm, "voxel_size": voxel_size}
    folder = Path(folder)
    if folder.is_file() or (folder.suffix == ".zarr" and not is_result(folder)):
        folder, image = result_of_labels(folder, image, given, out), None
    elif folder.is_dir() and any(value is not None for value in (*given.values(), out)):
        raise InputError(
            f"{folder} is not a file of labels. Leave out --out, --voxel-size and the channels, or first "
            "make a new result with `cellweave measure RESULT --membrane CHANNEL --out NEW`."
        )
    with serving(folder, image, port) as address, contextlib.suppress(KeyboardInterrupt):
        announce(address)
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while True:
            time.sleep(3600)


@contextlib.contextmanager
def serving(folder: Path, image: ImageLike | None = None, port: int = 0) -> Iterator[str]:
    """Run the server inside this block, and yield its address. Afterwards a result's report is up to date."""
    learner = None
    refuse_batch(folder)
    if is_result(folder):
        learner = Learner(result := Reviewed(folder, image))
        app = _app(result_routes(result, learner), "result")
    elif not (folder / STUDY_FILE).is_file():
        raise InputError(
            f"{folder} is neither a result nor a study. Give the folder that --out named, or labels."
        )
    elif image is not None:
        raise InputError("A study keeps its own pictures. Leave out --image.")
    else:
        app = _app(study_routes(open_finished(folder)), "study")
    token = secrets.token_urlsafe(18)
    options: dict[str, Any] = {"log_level": "warning", "ws": "none", "timeout_graceful_shutdown": 3}
    server = uvicorn.Server(uvicorn.Config(Guard(Repeats(app), token), lifespan="off", **options))
    # In a thread, the server has its own event loop, which a notebook needs.
    with _listen(port) as listener, ThreadPoolExecutor(1) as thread:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        thread.submit(server.run, [listener])
        try:
            yield address
        finally:
            server.should_exit = True
            if learner:
                learner.stop()
    if learner and result.log.path.exists():
        with step("Updating the report"):
            result.update_report()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port} ({error}). Leave out --port, or choose another."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small replies wait 40 ms
    return listener


def _app(routes: APIRouter, page: str) -> FastAPI:
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers do not run
    app = FastAPI(openapi_url=None)
    app.include_router(routes, prefix="/api")
    app.get("/")(lambda: HTMLResponse(_pages.get_template(f"{page}.html").render(page=page)))
    app.get("/plotly.js")(lambda: FileResponse(str(files("plotly") / "package_data" / "plotly.min.js")))
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (InputError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    return app


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, reason = 422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}."
    elif isinstance(error, HTTPException):
        status, reason = error.status_code, error.detail
    else:
        status, reason = 409 if isinstance(error, Outdated) else 400, getattr(error, "message", str(error))
    return refusal(status, reason, request.headers)
