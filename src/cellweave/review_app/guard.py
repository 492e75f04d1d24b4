"""Who may use the server: only a page that it served itself, to someone who knows the printed address."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cellweave.review_app.replies import refusal

MOST_BYTES = 2**18

_LOOPBACK = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Serves `app` under /TOKEN/. A token in the path, unlike a cookie, is never sent to another port."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        objection = self._objection(scope["path"], headers := Headers(scope=scope))
        app = refusal(*objection, headers) if objection else self.app
        await app(scope | {"root_path": f"/{self.token}"}, receive, with_headers)  # type: ignore[operator]

    def _objection(self, path: str, headers: Headers) -> tuple[int, str] | None:
        # Any port will do, because an SSH tunnel may end at another.
        host = headers.get("host", "")
        if host.partition(":")[0] not in _LOOPBACK:
            return 403, "This server answers only as 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "This server answers only its own page."
        if not secrets.compare_digest(path.removeprefix("/").partition("/")[0].encode(), self.token.encode()):
            return 403, (
                "This address is cut short, or from before cellweave review was started again. "
                "Open the whole address that it printed last. All that was saved is there."
            )
        if "transfer-encoding" in headers:
            return 411, "A request must state its Content-Length."
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return 413, f"A request may hold at most {MOST_BYTES:,} bytes."
        return None
