"""A request that is sent again, because its reply was lost, gets that reply and changes nothing more.

Any request with the same key gets that reply, so a page can also ask what became of a change.
"""

import asyncio

from cachetools import LRUCache
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Repeats:
    """Keeps the replies of `app` to the latest requests that had an Idempotency-Key."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._replies: LRUCache[str, asyncio.Task[list[Message]]] = LRUCache(16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (key := Headers(scope=scope).get("idempotency-key")):
            return await self.app(scope, receive, send)
        body = [await receive()]
        while body[-1].get("more_body"):
            body.append(await receive())
        if body[-1]["type"] == "http.disconnect":  # cut off on its way here, so the repeat must be acted on
            return None
        if key not in self._replies:
            self._replies[key] = asyncio.create_task(self._reply(scope, body))
        for message in await self._replies[key]:
            await send(dict(message))

    async def _reply(self, scope: Scope, body: list[Message]) -> list[Message]:
        received: asyncio.Queue[Message] = asyncio.Queue()
        sent: asyncio.Queue[Message] = asyncio.Queue()
        for message in body:
            received.put_nowait(message)
        await self.app(scope, received.get, sent.put)
        return [sent.get_nowait() for _ in range(sent.qsize())]
