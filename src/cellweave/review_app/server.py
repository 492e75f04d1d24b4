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

import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from cellweave.errors import InputError
from cellweave.io.images import ImageLike
from cellweave.io.readers.formats import refuse_batch
from cellweave.io.store.results import Folder, is_result
from cellweave.progress import step
from cellweave.review_app.guard import Guard
from cellweave.review_app.replies import refusal
from cellweave.review_app.result_api import result_routes
from cellweave.review_app.session.result import Reviewed
from cellweave.review_app.study_api import study_routes
from cellweave.study.database import FILE as STUDY_FILE
from cellweave.study.evaluation import open_finished
from cellweave.study.reviewing import Outdated

_STATIC = Path(__file__).with_name("static")


def review(
    folder: Folder,
    *,
    image: ImageLike | None = None,
    port: int = 0,
    browser: bool = True,
    announce: Callable[[str], object] = print,
) -> None:
    """Serve the review app for a result or a study until Ctrl-C. Every edit is saved as it is made.

    Parameters
    ----------
    folder : path
    image : path or array, optional
        A result's image, if it is not where the result recorded it.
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
    with serving(Path(folder), image, port) as address, contextlib.suppress(KeyboardInterrupt):
        announce(address)
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while True:
            time.sleep(3600)


@contextlib.contextmanager
def serving(folder: Path, image: ImageLike | None = None, port: int = 0) -> Iterator[str]:
    """Run the server inside this block, and yield its address. Afterwards a result's report is up to date."""
    result = None
    refuse_batch(folder)
    if is_result(folder):
        result = Reviewed(folder, image)
        app = _app(result_routes(result), "result")
    elif not (folder / STUDY_FILE).is_file():
        raise InputError(f"{folder} is neither a result nor a study. Give the folder that --out named.")
    elif image is not None:
        raise InputError("A study keeps its own pictures. Leave out --image.")
    else:
        app = _app(study_routes(open_finished(folder)), "study")
    token = secrets.token_urlsafe(18)
    options: dict[str, Any] = {"log_level": "warning", "ws": "none", "timeout_graceful_shutdown": 3}
    server = uvicorn.Server(uvicorn.Config(Guard(app, token), lifespan="off", **options))
    # In a thread, the server has its own event loop, which a notebook needs.
    with _listen(port) as listener, ThreadPoolExecutor(1) as thread:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        thread.submit(server.run, [listener])
        try:
            yield address
        finally:
            server.should_exit = True
    if result and result.log.path.exists():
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
    app.get("/")(lambda: FileResponse(_STATIC / page / "index.html"))
    app.get("/plotly.js")(lambda: FileResponse(str(files("plotly") / "package_data" / "plotly.min.js")))
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (InputError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    return app


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return refusal(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    return refusal(409 if isinstance(error, Outdated) else 400, getattr(error, "message", str(error)))
